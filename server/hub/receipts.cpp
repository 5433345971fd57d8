#include "server/hub/receipts.h"

#include <algorithm>

#include "engine/formats/convert/json_fields.h"
#include "engine/formats/gguf/model_file.h"
#include "server/hub/digest.h"

namespace varve::hub {
namespace {

using nlohmann::json;

constexpr int kFormat = 1;

std::string receipts_path(const std::string& folder) { return folder + "/.pulled.json"; }
std::string unfinished_path(const std::string& folder) { return folder + "/.unfinished.json"; }

std::string lock_path(const std::string& folder) { return folder + "/.lock"; }

std::string key_of(const ModelName& name) {
  return name.file.empty() ? ":" + name.pack : "/" + name.file;
}

ModelName name_of_key(const std::string& key) {
  const std::string rest = key.empty() ? "" : key.substr(1);
  return key.starts_with('/') ? ModelName{.file = rest} : ModelName{.pack = rest};
}

// Receipts that cannot be read cost only a look at the hub.
json read_receipts(FileSystem& files, const std::string& path) {
  const Result<json> stored = convert::read_json(files, path);
  const bool usable = stored.ok() && convert::member(*stored, "format") == kFormat &&
                      convert::member(*stored, "models").is_object();
  return usable ? convert::member(*stored, "models") : json::object();
}

// A null `value` takes the name out.
Status write_receipt(FileSystem& files, const std::string& path, const ModelName& name,
                     const json& value) {
  json models = read_receipts(files, path);
  models[key_of(name)] = value;
  if (value.is_null()) models.erase(key_of(name));
  return write_file_atomically(files, path,
                               json{{"format", kFormat}, {"models", models}}.dump(2) + "\n");
}

bool is_digest(const json& value) {
  return value.is_string() && is_hexadecimal(value.get<std::string>());
}

}  // namespace

std::optional<std::string> find_pulled(FileSystem& files, const std::string& folder,
                                       const ModelName& name) {
  const json receipts = read_receipts(files, receipts_path(folder));
  const json& file = convert::member(receipts, key_of(name));
  if (!file.is_string()) return std::nullopt;
  std::string path = folder + "/" + file.get<std::string>();
  if (!gguf::open_model(files, path).ok()) return std::nullopt;
  return path;
}

Result<std::unique_ptr<File>> lock_folder(FileSystem& files, const std::string& folder) {
  VARVE_TRY(files.make_directories(folder));
  VARVE_ASSIGN(auto file, files.open(lock_path(folder), OpenMode::write));
  VARVE_TRY(file->lock());
  return file;
}

Status record_pulled(FileSystem& files, const std::string& folder, const ModelName& name,
                     const std::string& file) {
  VARVE_TRY(write_receipt(files, receipts_path(folder), name, file));
  return forget_unfinished(files, folder, name);
}

std::optional<Unfinished> find_unfinished(FileSystem& files, const std::string& folder,
                                          const ModelName& name) {
  const json downloads = read_receipts(files, unfinished_path(folder));
  const json& download = convert::member(downloads, key_of(name));
  if (!is_digest(convert::member(download, "commit"))) return std::nullopt;
  Unfinished found{.commit = convert::member(download, "commit")};
  for (const json& digest : convert::member(download, "digests")) {
    if (is_digest(digest)) found.digests.push_back(digest);
  }
  return found;
}

Status record_unfinished(FileSystem& files, const std::string& folder, const ModelName& name,
                         const Unfinished& download) {
  return write_receipt(files, unfinished_path(folder), name,
                       {{"commit", download.commit}, {"digests", download.digests}});
}

std::vector<std::pair<ModelName, std::string>> all_pulled(FileSystem& files,
                                                          const std::string& folder) {
  std::vector<std::pair<ModelName, std::string>> pulled;
  const json receipts = read_receipts(files, receipts_path(folder));
  for (const auto& [key, file] : receipts.items()) {
    if (file.is_string()) pulled.emplace_back(name_of_key(key), file);
  }
  return pulled;
}

std::vector<ModelName> all_unfinished(FileSystem& files, const std::string& folder) {
  std::vector<ModelName> names;
  const json downloads = read_receipts(files, unfinished_path(folder));
  for (const auto& download : downloads.items()) names.push_back(name_of_key(download.key()));
  return names;
}

Status forget_pulled(FileSystem& files, const std::string& folder, const ModelName& name) {
  return write_receipt(files, receipts_path(folder), name, nullptr);
}

Status forget_unfinished(FileSystem& files, const std::string& folder, const ModelName& name) {
  return write_receipt(files, unfinished_path(folder), name, nullptr);
}

void remove_if_unused(FileSystem& files, const std::string& folder) {
  const std::vector<std::string> own = {receipts_path(folder), unfinished_path(folder),
                                        lock_path(folder)};
  const Result<std::vector<FileInfo>> entries = files.list(folder);
  const auto is_own = [&](const FileInfo& entry) {
    return std::ranges::count(own, folder + "/" + entry.name) > 0;
  };
  if (!entries.ok() || !std::ranges::all_of(*entries, is_own)) return;
  for (const std::string& path : own) (void)files.remove(path);
  (void)files.remove(folder + "/");
}

}  // namespace varve::hub

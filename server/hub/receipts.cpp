#include "server/hub/receipts.h"

#include "engine/gguf/model_file.h"
#include "server/hub/convert/json_fields.h"

namespace varve::hub {
namespace {

using nlohmann::json;

constexpr int kFormat = 1;

std::string receipts_path(const std::string& folder) { return folder + "/.pulled.json"; }

std::string key_of(const ModelName& name) {
  return name.file.empty() ? ":" + name.pack : "/" + name.file;
}

// Receipts that cannot be read cost only a look at the hub.
json read_receipts(FileSystem& files, const std::string& folder) {
  const Result<json> stored = read_json(files, receipts_path(folder));
  const bool usable =
      stored.ok() && member(*stored, "format") == kFormat && member(*stored, "models").is_object();
  return usable ? member(*stored, "models") : json::object();
}

}  // namespace

std::optional<std::string> find_pulled(FileSystem& files, const std::string& folder,
                                       const ModelName& name) {
  const json receipts = read_receipts(files, folder);
  const json& file = member(receipts, key_of(name));
  if (!file.is_string()) return std::nullopt;
  std::string path = folder + "/" + file.get<std::string>();
  if (!gguf::open_model(files, path).ok()) return std::nullopt;
  return path;
}

Status record_pulled(FileSystem& files, const std::string& folder, const ModelName& name,
                     const std::string& file) {
  json receipts = {{"format", kFormat}, {"models", read_receipts(files, folder)}};
  receipts["models"][key_of(name)] = file;
  return write_file_atomically(files, receipts_path(folder), receipts.dump(2) + "\n");
}

}  // namespace varve::hub

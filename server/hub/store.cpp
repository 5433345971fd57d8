#include "server/hub/store.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include "engine/gguf/model_file.h"
#include "kernels/quant/convert.h"
#include "server/hub/choice.h"
#include "server/hub/convert/convert.h"
#include "server/hub/convert/safetensors.h"
#include "server/hub/digest.h"
#include "server/hub/download.h"
#include "server/hub/receipts.h"

namespace varve::hub {
namespace {

// Long enough for another process to fetch the largest model over a slow line.
constexpr Duration kLockPatience = 24h;
constexpr Duration kLockPause = 200ms;

Result<std::optional<TensorType>> conversion_type(const std::string& pack) {
  const std::optional<TensorType> type = tensor_type_from_name(boost::to_upper_copy(pack));
  if (pack.empty() || (type && quant::can_quantize(*type))) return type;
  return make_error(ErrorCode::invalid_input,
                    "safetensors can be converted to Q8_0, Q4_0, F16, BF16 or F32, not to {}",
                    pack);
}

std::string last_part(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path.substr(path.rfind('/') + 1));
}

std::string converted_name(const std::string& model, std::optional<TensorType> type) {
  return type ? fmt::format("{}-{}.gguf", model, info_of(*type).name) : model + ".gguf";
}

// Changes whenever a file of the checkpoint does.
Result<std::string> fingerprint(FileSystem& files, const std::string& folder) {
  Digest digest(Digest::Kind::sha256);
  digest.add(folder);
  VARVE_ASSIGN(const auto listing, files.list(folder));
  if (!std::ranges::any_of(listing, is_weights_file, &FileInfo::name)) {
    return make_error(
        ErrorCode::not_found,
        "the folder {} holds no model*.safetensors file; a GGUF model is named by its file",
        folder);
  }
  for (const FileInfo& file : listing) {
    if (!is_checkpoint_file(file.name)) continue;
    digest.add(fmt::format("/{}/{}/{}", file.name, file.size, file.modified_unix_ms));
  }
  return digest.finish().substr(0, 16);
}

// A mistyped path gets the file system's answer, and is not sent to the hub.
bool is_meant_as_path(FileSystem& files, const std::string& name) {
  if (name.starts_with('/') || name.starts_with('.') || name.starts_with('~')) return true;
  if (!name.ends_with(".gguf")) return false;
  return std::ranges::count(name, '/') < 2 || files.info(name.substr(0, name.find('/'))).ok();
}

Result<PulledModel> alone(const Result<std::string>& path) {
  VARVE_TRY(path);
  return PulledModel{.path = *path};
}

}  // namespace

Store::Store(Runtime& runtime, HttpClient& http, Progress& progress,
             const std::string& state_directory)
    : runtime_(runtime),
      files_(runtime.files()),
      progress_(progress),
      hub_(runtime, http, progress),
      models_(state_directory + "/models") {}

Result<PulledModel> Store::pull(const std::string& name, const std::string& pack) {
  const Result<FileInfo> local = files_.info(name);
  if (local.ok() && local->is_directory) return alone(convert_folder(name, pack));
  if (local.ok() || is_meant_as_path(files_, name)) {
    VARVE_TRY(gguf::open_model(files_, name));
    if (pack.empty()) return PulledModel{.path = name};
    return make_error(ErrorCode::invalid_input, "{} is GGUF already, and keeps its types", name);
  }
  VARVE_ASSIGN(const auto bundle, parse_bundle_name(name, pack));
  if (bundle) return pull_bundle(*bundle);
  VARVE_ASSIGN(const ModelName parsed, parse_model_name(name, pack));
  return alone(pull_from_hub(parsed));
}

Result<PulledModel> Store::pull_bundle(const Bundle& bundle) {
  PulledModel pulled;
  VARVE_ASSIGN(pulled.path, pull_from_hub(bundle.model));
  VARVE_ASSIGN(pulled.mtp, pull_from_hub(bundle.mtp));
  VARVE_ASSIGN(pulled.mmproj, pull_from_hub(bundle.mmproj));
  return pulled;
}

Result<std::string> Store::pull_from_hub(const ModelName& name) {
  const std::string folder = models_ + "/" + name.repository;
  if (auto path = find_pulled(files_, folder, name)) return *path;
  const Result<std::string> path = fetch(name, folder);
  if (!path.ok()) return path.error().within(name.repository);
  return *path;
}

Result<std::string> Store::fetch(const ModelName& name, const std::string& folder) {
  VARVE_ASSIGN(const auto listing, hub_.list(name.repository));
  VARVE_ASSIGN(Choice choice, choose_files(name, listing));
  VARVE_ASSIGN(const auto held, lock(folder));
  if (auto path = find_pulled(files_, folder, name)) return *path;

  std::string file = choice.files.front().path;
  if (choice.needs_conversion) {
    VARVE_ASSIGN(file, fetch_and_convert(name, std::move(choice.files), folder));
  } else {
    VARVE_TRY(download(files_, hub_, progress_, choice.files, folder));
  }
  VARVE_TRY(gguf::open_model(files_, folder + "/" + file));
  VARVE_TRY(record_pulled(files_, folder, name, file));
  return folder + "/" + file;
}

Result<std::string> Store::fetch_and_convert(const ModelName& name, std::vector<RemoteFile> wanted,
                                             const std::string& folder) {
  VARVE_ASSIGN(const auto type, conversion_type(name.pack));
  const std::string checkpoint = folder + "/.checkpoint";
  // The small files go first: they tell whether the weights are worth fetching.
  const auto weights =
      std::ranges::partition(wanted, std::not_fn(is_weights_file), &RemoteFile::path);
  VARVE_TRY(download(files_, hub_, progress_, {wanted.begin(), weights.begin()}, checkpoint));
  VARVE_TRY(check_convertible(files_, checkpoint));
  VARVE_TRY(download(files_, hub_, progress_, weights, checkpoint));

  const std::string model = last_part(name.repository);
  const std::string file = converted_name(model, type);
  VARVE_TRY(convert_checkpoint(files_, {checkpoint, folder + "/" + file, model, type}, progress_));
  for (const RemoteFile& used : wanted) VARVE_TRY(files_.remove(checkpoint + "/" + used.path));
  return file;
}

Result<std::string> Store::convert_folder(const std::string& source, const std::string& pack) {
  VARVE_ASSIGN(const auto type, conversion_type(pack));
  VARVE_ASSIGN(const std::string version, fingerprint(files_, source));
  const std::string model = is_safe_path(last_part(source)) ? last_part(source) : "model";
  const std::string folder = fmt::format("{}/.local/{}", models_, version);
  const std::string path = folder + "/" + converted_name(model, type);
  VARVE_ASSIGN(const auto held, lock(folder));
  if (!gguf::open_model(files_, path).ok()) {
    VARVE_TRY(convert_checkpoint(files_, {source, path, model, type}, progress_));
  }
  return path;
}

Result<std::unique_ptr<File>> Store::lock(const std::string& folder) {
  VARVE_TRY(files_.make_directories(folder));
  VARVE_ASSIGN(auto file, files_.open(folder + "/.lock", OpenMode::write));
  const Wait wait = runtime_.within(kLockPatience, "another pull of the same model");
  for (bool first = true;; first = false) {
    const Status locked = file->lock();
    if (locked.ok()) return file;
    if (!locked.is(ErrorCode::in_use)) return locked.error();
    if (runtime_.now() >= wait.deadline) return wait_expired(wait);
    if (first) progress_.note(fmt::format("waiting for {}, in {}", wait.what, folder));
    runtime_.sleep(runtime_.within(kLockPause, wait.what));
  }
}

}  // namespace varve::hub

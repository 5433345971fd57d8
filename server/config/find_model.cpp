#include <filesystem>

#include "server/config/settings.h"

namespace varve::config {
namespace {

// Not a picture encoder, a drafter, or a later file of a split model.
bool opens_a_model(std::string_view name) {
  const bool is_split = name.find("-of-0") != std::string_view::npos;
  return name.ends_with(".gguf") && !name.starts_with("mmproj") && !name.starts_with("mtp") &&
         (!is_split || name.find("-00001-of-") != std::string_view::npos);
}

std::vector<std::string> models_in(FileSystem& files, const std::filesystem::path& folder) {
  std::vector<std::string> models;
  const Result<std::vector<FileInfo>> entries = files.list(folder.string());
  if (!entries.ok()) return models;
  for (const FileInfo& entry : *entries) {
    if (opens_a_model(entry.name)) models.push_back((folder / entry.name).string());
  }
  return models;
}

}  // namespace

Status find_model(FileSystem& files, Settings& settings) {
  std::string& model = settings.options.engine.model;
  if (!model.empty()) return {};
  if (settings.strata_pack.empty()) {
    return Error{ErrorCode::invalid_input,
                 "no model was named: give a GGUF file or a name on the hub, as in 'varve serve "
                 "HuggingFaceTB/SmolLM2-360M-Instruct'"};
  }
  const std::filesystem::path pack = settings.strata_pack;
  std::vector<std::string> models = models_in(files, pack);
  if (models.empty()) models = models_in(files, pack / "..");
  if (models.size() != 1) {
    return make_error(
        ErrorCode::not_found,
        "varve reads GGUF files, and there are {} models in or beside the pack folder "
        "{}; name the first file with --native FILE, or get it with 'varve pull'",
        models.size(), settings.strata_pack);
  }
  model = models.front();
  return {};
}

}  // namespace varve::config

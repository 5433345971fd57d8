#include "server/hub/choice.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <map>

#include "engine/formats/convert/convert.h"
#include "engine/formats/convert/safetensors.h"
#include "engine/formats/gguf/shard_names.h"
#include "engine/seam/log_text.h"
#include "server/hub/download.h"

namespace varve::hub {
namespace {

constexpr size_t kMaxListed = 60;

// Each GGUF model's files, by the path of its first.
using Models = std::map<std::string, std::vector<RemoteFile>>;

std::string first_shard(const std::string& path) {
  const auto shard = gguf::ShardName::parse(path);
  return shard ? shard->path_of(1) : path;
}

Models gguf_models(std::span<const RemoteFile> listing) {
  Models models;
  for (const RemoteFile& file : listing) {
    if (file.path.ends_with(".gguf")) models[first_shard(file.path)].push_back(file);
  }
  return models;
}

// Not a model that can be served, but a file that goes with one.
bool is_companion(const std::string& path) {
  const std::string name = boost::to_lower_copy(path.substr(path.rfind('/') + 1));
  return name.find("mmproj") != std::string::npos || name.starts_with("mtp-") ||
         name.starts_with("dflash-") || name.starts_with("dspark-") ||
         name.starts_with("imatrix") || name.ends_with("imatrix.gguf");
}

// As a whole word: Q4_K is not in Q4_K_M, nor F16 in BF16.
bool names_pack(const std::string& path, const std::string& pack) {
  const std::string text = "/" + boost::to_upper_copy(path);
  for (size_t at = text.find(pack); at != std::string::npos; at = text.find(pack, at + 1)) {
    if (std::string_view("/-._").find(text[at - 1]) != std::string_view::npos &&
        std::string_view("/-.").find(text[at + pack.size()]) != std::string_view::npos) {
      return true;
    }
  }
  return false;
}

bool is_meant(const ModelName& name, const std::string& path) {
  if (!name.file.empty()) return path == first_shard(name.file);
  return !is_companion(path) && (name.pack.empty() || names_pack(path, name.pack));
}

Result<Choice> whole_model(const std::string& first, std::vector<RemoteFile> files) {
  const auto shard = gguf::ShardName::parse(first);
  if (shard && shard->count != std::ssize(files)) {
    return make_error(ErrorCode::not_found, "the hub has only {} of the {} files of {}",
                      files.size(), shard->count, escape_for_log(shard->stem));
  }
  std::ranges::sort(files, {}, &RemoteFile::path);
  return Choice{.files = std::move(files)};
}

Error list_models(std::string_view problem, const Models& models) {
  std::string text = fmt::format("{}; choose one, with :PACK or by its whole name:", problem);
  size_t listed = 0;
  for (const auto& [path, files] : models) {
    if (listed++ == kMaxListed) {
      text += fmt::format("\n  and {} more", models.size() - kMaxListed);
      break;
    }
    text += fmt::format("\n  {:>9}  {}/{}", describe_bytes(total_bytes(files)),
                        files.front().repository, escape_for_log(path.substr(0, 200)));
  }
  return {ErrorCode::invalid_input, text};
}

}  // namespace

Result<Choice> choose_files(const ModelName& name, std::span<const RemoteFile> listing) {
  const Models models = gguf_models(listing);
  Models meant = models;
  std::erase_if(meant, [&](const auto& model) { return !is_meant(name, model.first); });
  if (meant.size() == 1) return whole_model(meant.begin()->first, meant.begin()->second);

  const bool has_weights =
      std::ranges::any_of(listing, convert::is_weights_file, &RemoteFile::path);
  if (has_weights && name.file.empty() && (meant.empty() || name.pack.empty())) {
    Choice choice{.needs_conversion = true};
    std::ranges::copy_if(listing, std::back_inserter(choice.files), convert::is_checkpoint_file,
                         &RemoteFile::path);
    return choice;
  }
  if (!meant.empty()) return list_models("it has several such models", meant);
  if (!models.empty()) return list_models("it has no such model", models);
  return Error{ErrorCode::not_found,
               has_weights ? "it has no GGUF file" : "it has no GGUF or model*.safetensors file"};
}

}  // namespace varve::hub

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/runtime/status.h"

namespace varve::hub {

// A model on the hub. At most one of `pack` and `file` is set.
struct ModelName {
  std::string repository;  // "owner/repo"
  std::string pack;        // "Q4_K_M", in capitals
  std::string file;        // "folder/model.gguf"
};

// "owner/repo", "owner/repo:PACK", "owner/repo/file.gguf", or the address of a page of the hub.
// `pack`, if not empty, is another way to give the PACK.
Result<ModelName> parse_model_name(std::string_view text, std::string_view pack);

// A model whose files lie in several repositories.
struct Bundle {
  ModelName model;
  ModelName mtp;
  ModelName mmproj;
};

// "flash-next:PACK"; nothing for any other name.
Result<std::optional<Bundle>> parse_bundle_name(std::string_view text, std::string_view pack);

// Whether a path from the hub is plain enough to be used below a folder of ours.
bool is_safe_path(std::string_view path);

}  // namespace varve::hub

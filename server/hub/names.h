// The names by which users ask for a model on the hub.
#pragma once

#include <string>
#include <string_view>

#include "engine/seam/http_client.h"
#include "engine/seam/status.h"

namespace varve::hub {

// A model on the hub. At most one of `pack` and `file` is set.
struct ModelName {
  std::string repository;         // "owner/repo"
  std::string pack;               // "Q4_K_M", in capitals
  std::string file;               // "folder/model.gguf"
  std::string revision = "main";  // a branch, a tag or a commit
};

// Of the address of a page of the hub, the path. Any other name is only trimmed.
std::string without_site(const HttpClient& http, const std::string& typed);

// "owner/repo", "owner/repo:PACK", "owner/repo/file.gguf", or the path of a page of the hub.
// "repo@REVISION" may stand for "repo". `pack`, if not empty, is another way to give the PACK.
Result<ModelName> parse_model_name(std::string_view text, std::string_view pack);

// Takes ":PACK" off the end of `text`. Returns it in capitals, or else `flag`, the value of --pack.
Result<std::string> take_pack(std::string_view& text, std::string_view flag);

// Whether a path from the hub is plain enough to be used below a folder of ours.
bool is_safe_path(std::string_view path);

}  // namespace varve::hub

#include "server/hub/names.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace varve::hub {
namespace {

constexpr size_t kMaxPathBytes = 512;
constexpr size_t kMaxPartBytes = 200;

// None of these needs escaping in a URL's path. Names that start with a dot are kept for our own
// files.
bool is_safe_part(std::string_view part) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.+=,@()";
  return !part.empty() && part.size() <= kMaxPartBytes && part.front() != '.' &&
         part.find_first_not_of(kAllowed) == std::string_view::npos;
}

bool remove_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_part(std::string_view& path) {
  const std::string_view part = path.substr(0, path.find('/'));
  path.remove_prefix(std::min(path.size(), part.size() + 1));
  return part;
}

}  // namespace

std::string without_site(const HttpClient& http, const std::string& typed) {
  std::string text = boost::trim_copy(typed);
  const std::optional<Url> url = http.parse_url(text, "");
  if (!url || (url->host != "huggingface.co" && url->host != "hf.co")) return text;
  return boost::trim_left_copy_if(url->path, [](char letter) { return letter == '/'; });
}

Result<std::string> take_pack(std::string_view& text, std::string_view flag) {
  std::string pack = boost::to_upper_copy(std::string(flag));
  if (const size_t colon = text.rfind(':'); colon != std::string_view::npos) {
    const std::string named = boost::to_upper_copy(std::string(text.substr(colon + 1)));
    if (!pack.empty() && pack != named) {
      return make_error(ErrorCode::invalid_input, "the name asks for {}, but --pack for {}", named,
                        pack);
    }
    pack = named;
    text = text.substr(0, colon);
  }
  return pack;
}

bool is_safe_path(std::string_view path) {
  if (path.empty() || path.size() > kMaxPathBytes || path.ends_with('/')) return false;
  while (!path.empty()) {
    if (!is_safe_part(take_part(path))) return false;
  }
  return true;
}

Result<ModelName> parse_model_name(std::string_view text, std::string_view pack) {
  std::string_view rest = text;
  remove_prefix(rest, "hf://");

  ModelName name;
  VARVE_ASSIGN(name.pack, take_pack(rest, pack));
  const std::string_view owner = take_part(rest);
  const std::string_view repository = take_part(rest);
  const size_t at = repository.find('@');
  name.repository = fmt::format("{}/{}", owner, repository.substr(0, at));
  if (at != std::string_view::npos) name.revision = repository.substr(at + 1);
  if (remove_prefix(rest, "tree/")) {
    name.revision = take_part(rest);
    // Publishers name a pack's folder after it.
    if (name.pack.empty()) name.pack = boost::to_upper_copy(std::string(take_part(rest)));
  } else if (remove_prefix(rest, "blob/") || remove_prefix(rest, "resolve/")) {
    name.revision = take_part(rest);
  }
  name.file = rest;

  const bool names_file = name.file.ends_with(".gguf") && is_safe_path(name.file);
  if (!is_safe_path(name.repository) || !is_safe_part(name.revision) ||
      !(name.file.empty() || names_file) || !(name.pack.empty() || is_safe_part(name.pack))) {
    return make_error(ErrorCode::invalid_input,
                      "'{}' is no file or folder, and no name such as owner/repo, owner/repo:Q8_0, "
                      "owner/repo/file.gguf or flash-next:Q2_0",
                      text);
  }
  if (names_file && !name.pack.empty()) {
    return Error{ErrorCode::invalid_input, "name a file or a pack, not both"};
  }
  return name;
}

}  // namespace varve::hub

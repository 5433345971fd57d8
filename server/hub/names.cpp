#include "server/hub/names.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>

namespace varve::hub {
namespace {

constexpr size_t kMaxPathBytes = 512;
constexpr size_t kMaxPartBytes = 200;

constexpr std::string_view kUnsloth = "unsloth/Qwen3.8-Flash-Next-GGUF";
constexpr std::string_view kIsta = "ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF";
constexpr auto kFlashNextPacks =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"Q2_0", kIsta},
                                                                  {"IQ2_XS", kIsta},
                                                                  {"IQ3_XXS", kIsta},
                                                                  {"IQ3_S", kIsta},
                                                                  {"UD-Q4_K_XL", kUnsloth}});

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

// Takes ":PACK" off the end of `text`.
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

}  // namespace

bool is_safe_path(std::string_view path) {
  if (path.empty() || path.size() > kMaxPathBytes || path.ends_with('/')) return false;
  while (!path.empty()) {
    if (!is_safe_part(take_part(path))) return false;
  }
  return true;
}

Result<ModelName> parse_model_name(std::string_view text, std::string_view pack) {
  const std::string trimmed = boost::trim_copy(std::string(text));
  std::string_view rest = trimmed;
  for (const std::string_view prefix : {"https://", "hf://", "huggingface.co/", "hf.co/"}) {
    remove_prefix(rest, prefix);
  }
  rest = rest.substr(0, rest.find_first_of("?#"));

  ModelName name;
  VARVE_ASSIGN(name.pack, take_pack(rest, pack));
  const std::string_view owner = take_part(rest);
  name.repository = fmt::format("{}/{}", owner, take_part(rest));
  for (const std::string_view view : {"blob/main/", "resolve/main/", "tree/main"}) {
    if (remove_prefix(rest, view)) break;
  }
  name.file = rest;

  const bool names_file = name.file.ends_with(".gguf") && is_safe_path(name.file);
  if (!is_safe_path(name.repository) || !(name.file.empty() || names_file) ||
      !(name.pack.empty() || is_safe_part(name.pack))) {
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

Result<std::optional<Bundle>> parse_bundle_name(std::string_view text, std::string_view pack) {
  if (text.substr(0, text.find(':')) != "flash-next") return std::optional<Bundle>();
  VARVE_ASSIGN(const std::string chosen, take_pack(text, pack));
  std::string choices;
  for (const auto& [name, repository] : kFlashNextPacks) {
    choices += fmt::format("\n  flash-next:{}", name);
    if (name != chosen) continue;
    return Bundle{
        .model = {.repository = std::string(repository), .pack = chosen},
        .mtp = {.repository = std::string(kUnsloth),
                .file = "MTP/mtp-Qwen3.8-Flash-Next-Q8_0.gguf"},
        .mmproj = {.repository = std::string(kIsta), .file = "mmproj-Qwen3.8-Flash-Next-BF16.gguf"},
    };
  }
  return make_error(ErrorCode::invalid_input, "choose a pack; 'varve doctor' recommends one:{}",
                    choices);
}

}  // namespace varve::hub

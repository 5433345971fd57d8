#include "sim/profiles/profiles.h"

#include <utility>

namespace varve::sim {
namespace {

constexpr uint64_t kMostFileBytes = 64 << 10;

constexpr std::pair<std::string_view, std::string_view> kTexts[] = {
#include "profile_texts.inc"
};

}  // namespace

std::vector<std::string> profile_names() {
  std::vector<std::string> names;
  names.reserve(std::size(kTexts));
  for (const auto& [name, text] : kTexts) names.emplace_back(name);
  return names;
}

Result<Profile> find_profile(std::string_view name) {
  std::string names;
  for (const auto& [known, text] : kTexts) {
    if (known == name) return parse_profile(text);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", known);
  }
  return make_error(ErrorCode::invalid_input, "there is no profile '{}'; there are {}", name,
                    names);
}

Result<Profile> load_profile(FileSystem& files, const std::string& name_or_path) {
  if (name_or_path.find_first_of("./") == std::string::npos) return find_profile(name_or_path);
  VARVE_ASSIGN(const std::string text, read_file(files, name_or_path, kMostFileBytes));
  Result<Profile> profile = parse_profile(text);
  if (!profile.ok()) return profile.error().within(name_or_path);
  return profile;
}

}  // namespace varve::sim

#include "engine/protocol/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>

#include "engine/seam/status.h"

namespace varve {

Regex::Regex(std::string_view pattern) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), 0, &error,
                            &offset, nullptr),
              pcre2_code_free);
  VARVE_CHECK(code_ != nullptr);
}

std::vector<std::string_view> Regex::find(std::string_view text) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create_from_pattern(code_.get(), nullptr), pcre2_match_data_free);
  const int found = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                0, 0, data.get(), nullptr);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
  std::vector<std::string_view> groups(std::max(found, 0));
  for (std::string_view& group : groups) {
    if (bounds[0] != PCRE2_UNSET) group = text.substr(bounds[0], bounds[1] - bounds[0]);
    bounds += 2;
  }
  return groups;
}

}  // namespace varve

#include "sim/import/read/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <boost/algorithm/string/replace.hpp>
#include <charconv>

#include "engine/seam/status.h"

namespace varve::importer {
namespace {

constexpr size_t kMaxMatches = 1000;

std::shared_ptr<pcre2_code> compile(std::string_view pattern) {
  std::string source(pattern);
  boost::replace_all(source, "<n>", R"((?<![\d.])(?<!\d,)(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!\d))");
  boost::replace_all(source, "<f>", R"((?<![\d.])(?<!\d,)(\d{1,9}(?:\.\d{1,9})?))");
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(), 0,
                                   &error, &offset, nullptr);
  VARVE_CHECK(code != nullptr);
  return {code, pcre2_code_free};
}

template <class T>
std::optional<T> parse(std::string digits) {
  std::erase(digits, ',');
  T value{};
  if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc())
    return {};
  return value;
}

}  // namespace

Count Match::count(size_t group) const { return parse<int64_t>(std::string(text(group))); }

Count Match::tokens(size_t group) const {
  const Count value = count(group);
  return value <= kMaxTokens ? value : Count();
}

std::optional<double> Match::number(size_t group) const {
  return parse<double>(std::string(text(group)));
}

std::optional<Match> Patterns::find(std::string_view pattern, std::string_view text) {
  std::shared_ptr<pcre2_code>& code = compiled_[pattern];
  if (!code) code = compile(pattern);
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(
      pcre2_match_data_create_from_pattern(code.get(), nullptr), pcre2_match_data_free);
  const int found = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                0, 0, data.get(), nullptr);
  if (found <= 0) return std::nullopt;
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(data.get());
  std::vector<std::string_view> groups(found);
  for (std::string_view& group : groups) {
    if (bounds[0] != PCRE2_UNSET) group = text.substr(bounds[0], bounds[1] - bounds[0]);
    bounds += 2;
  }
  return Match(std::move(groups));
}

std::vector<Match> Patterns::find_all(std::string_view pattern, std::string_view text) {
  std::vector<Match> matches;
  while (matches.size() < kMaxMatches) {
    std::optional<Match> match = find(pattern, text);
    if (!match) break;
    text.remove_prefix(match->text(0).end() - text.begin());
    matches.push_back(*std::move(match));
  }
  return matches;
}

}  // namespace varve::importer

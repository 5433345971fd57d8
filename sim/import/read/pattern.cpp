#include "sim/import/read/pattern.h"

#include <boost/algorithm/string/replace.hpp>
#include <charconv>

namespace varve::importer {
namespace {

constexpr size_t kMaxMatches = 1000;

Regex compile(std::string_view pattern) {
  std::string source(pattern);
  boost::replace_all(source, "<n>", R"((?<![\d.])(?<!\d,)(\d{1,3}(?:,\d{3}){1,3}|\d{1,12})(?!\d))");
  boost::replace_all(source, "<f>", R"((?<![\d.])(?<!\d,)(\d{1,9}(?:\.\d{1,9})?))");
  return Regex(source);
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
  if (!compiled_.contains(pattern)) compiled_.emplace(pattern, compile(pattern));
  std::vector<std::string_view> groups = compiled_.at(pattern).find(text);
  if (groups.empty()) return std::nullopt;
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

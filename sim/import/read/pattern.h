#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/regex.h"
#include "sim/import/read/evidence.h"

namespace varve::importer {

// The groups of a match, of which 0 is the whole. They point into the text.
class Match {
 public:
  explicit Match(std::vector<std::string_view> groups) : groups_(std::move(groups)) {}

  // Empty if the group took no part.
  std::string_view text(size_t group) const { return group < groups_.size() ? groups_[group] : ""; }
  Count count(size_t group) const;
  // Nothing above kMaxTokens.
  Count tokens(size_t group) const;
  std::optional<double> number(size_t group) const;

 private:
  std::vector<std::string_view> groups_;
};

// PCRE2 patterns, each compiled once. In a pattern <n> stands for a group that takes an integer,
// with or without thousands commas, and <f> for one that takes a decimal number.
class Patterns {
 public:
  // The first match. `pattern` is a literal.
  std::optional<Match> find(std::string_view pattern, std::string_view text);
  std::vector<Match> find_all(std::string_view pattern, std::string_view text);

 private:
  std::map<std::string_view, Regex> compiled_;
};

}  // namespace varve::importer

#include "sim/import/read/evidence.h"

#include <algorithm>

#include "engine/seam/log_text.h"

namespace varve::importer {
namespace {

constexpr size_t kMaxListed = 100;
constexpr size_t kMaxShownBytes = 200;

}  // namespace

void Setup::add_flag(const std::string& name, const std::string& value) {
  const auto is_it = [&](const std::string& word) { return word == name; };
  if (std::ranges::any_of(flags, is_it)) return;
  flags.push_back(name);
  if (!value.empty()) flags.push_back(value);
}

void Evidence::note(const std::string& text) {
  if (notes.size() < kMaxListed && std::ranges::count(notes, text) == 0) notes.push_back(text);
}

void Evidence::could_not_parse(const std::string& file, size_t number, std::string_view line) {
  if (unparsed_count++ >= kMaxListed) return;
  unparsed.push_back({file, number, escape_for_log(line.substr(0, kMaxShownBytes))});
}

}  // namespace varve::importer

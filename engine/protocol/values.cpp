#include "engine/protocol/values.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <numeric>
#include <vector>

namespace varve {
namespace {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

template <class Number>
bool parse_whole_text(std::string_view text, Number& number) {
  text = trim(text);
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  return error == std::errc() && stop == end;
}

std::string lower_case(std::string_view text) {
  std::string word(text);
  for (char& letter : word) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return word;
}

struct Unit {
  std::string_view name;
  double factor;
};

Result<int64_t> parse_size(std::string_view text, std::span<const Unit> units,
                           std::string_view example) {
  if (Result<int64_t> plain = parse_integer(text); plain.ok()) return plain;
  const std::string word = lower_case(trim(text));
  const size_t digits = std::min(word.find_first_not_of("0123456789. "), word.size());
  const auto unit = std::ranges::find(units, std::string_view(word).substr(digits), &Unit::name);
  double number = 0;
  if (unit == units.end() || !parse_whole_text(word.substr(0, digits), number) || number > 1e9) {
    return make_error(ErrorCode::invalid_input, "'{}' is not a whole number, or a size such as {}",
                      text, example);
  }
  return static_cast<int64_t>(std::ceil(number * unit->factor));
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

Result<int64_t> parse_integer(std::string_view text) {
  // Programs that write JSON often spell 96 as 96.0. More zeros could be a group of thousands.
  const std::string_view digits = text.substr(0, text.size() - (text.ends_with(".0") ? 2 : 0));
  if (int64_t number = 0; parse_whole_text(digits, number)) return number;
  return make_error(ErrorCode::invalid_input, "'{}' is not a whole number", text);
}

Result<int64_t> parse_tokens(std::string_view text) {
  constexpr auto kUnits = std::to_array<Unit>({{"k", 1 << 10}, {"m", 1 << 20}});
  return parse_size(text, kUnits, "128k");
}

Result<int64_t> parse_mib(std::string_view text) {
  constexpr auto kUnits = std::to_array<Unit>({{"m", 1},
                                               {"mb", 1},
                                               {"mib", 1},
                                               {"g", 1 << 10},
                                               {"gb", 1 << 10},
                                               {"gib", 1 << 10},
                                               {"t", 1 << 20},
                                               {"tb", 1 << 20},
                                               {"tib", 1 << 20}});
  return parse_size(text, kUnits, "512m or 8g");
}

Result<double> parse_number(std::string_view text) {
  if (double number = 0; parse_whole_text(text, number) && std::isfinite(number)) return number;
  return make_error(ErrorCode::invalid_input, "'{}' is not a number", text);
}

Result<std::vector<int32_t>> parse_integers(std::string_view text) {
  constexpr size_t kMostNumbers = 16;
  constexpr int64_t kLargest = 9999;
  std::vector<int32_t> numbers;
  for (size_t begin = 0; begin <= text.size() && !text.empty();) {
    const size_t end = std::min(text.find(',', begin), text.size());
    const Result<int64_t> number = parse_integer(text.substr(begin, end - begin));
    if (!number.ok() || *number < 0 || *number > kLargest || numbers.size() == kMostNumbers) {
      return make_error(ErrorCode::invalid_input,
                        "'{}' is not a list of up to {} numbers from 0 to {}, such as 1,2", text,
                        kMostNumbers, kLargest);
    }
    numbers.push_back(static_cast<int32_t>(*number));
    begin = end + 1;
  }
  return numbers;
}

Result<bool> parse_switch(std::string_view text) {
  const std::string word = lower_case(trim(text));
  if (word == "on" || word == "true" || word == "yes" || word == "1") return true;
  if (word == "off" || word == "false" || word == "no" || word == "0") return false;
  return make_error(ErrorCode::invalid_input, "'{}' is neither on nor off", text);
}

std::string suggestion(std::string_view typed, std::span<const std::string> known) {
  size_t best_distance = std::min<size_t>(typed.size() / 3, 3) + 1;
  std::string best;
  for (const std::string& name : known) {
    if (const size_t distance = edit_distance(typed, name); distance < best_distance) {
      best_distance = distance;
      best = fmt::format("; did you mean {}?", name);
    }
  }
  return best;
}

}  // namespace varve

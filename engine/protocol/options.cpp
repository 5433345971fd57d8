#include "engine/protocol/options.h"

#include <algorithm>

#include "engine/protocol/values.h"

namespace varve {
namespace {

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) {
    if (!text.empty()) text += separator;
    text += word;
  }
  return text;
}

template <class Row, class Number>
Status store_in_range(const Row& row, Number number) {
  if (number < row.low || number > row.high) {
    return make_error(ErrorCode::invalid_input, "{} is not between {} and {}", number, row.low,
                      row.high);
  }
  *row.value = number;
  return {};
}

template <class Row>
bool store_auto(const Row& row, std::string_view text) {
  if (!row.minus_one_is_auto || text != "auto") return false;
  *row.value = -1;
  return true;
}

Status store(const Option::Integer& row, std::string_view text) {
  if (store_auto(row, text)) return {};
  if (row.zero_is_auto && (text == "auto" || text == "0")) {
    *row.value = 0;
    return {};
  }
  VARVE_ASSIGN(const int64_t number, parse_integer(text));
  return store_in_range(row, number);
}
Status store(const Option::Number& row, std::string_view text) {
  if (store_auto(row, text)) return {};
  VARVE_ASSIGN(const double number, parse_number(text));
  return store_in_range(row, number);
}
Status store(const Option::Switch& row, std::string_view text) {
  VARVE_ASSIGN(*row.value, parse_switch(text));
  return {};
}
Status store(const Option::Text& row, std::string_view text) {
  *row.value = text;
  return {};
}
Status store(const Option::Choice& row, std::string_view text) {
  const auto word = std::ranges::find(row.words, text);
  if (word == row.words.end()) {
    return make_error(ErrorCode::invalid_input, "'{}' is not one of {}", text,
                      join(row.words, ", "));
  }
  row.choose(word - row.words.begin());
  return {};
}
Status store(const Option::Device& row, std::string_view text) {
  VARVE_ASSIGN(*row.value, parse_device(text));
  return {};
}
Status store(const Option::Integers& row, std::string_view text) {
  if (std::ranges::find(row.words, text) == row.words.end()) VARVE_TRY(parse_integers(text));
  *row.value = text;
  return {};
}
Status store(const Option::List& row, std::string_view text) {
  row.values->emplace_back(text);
  return {};
}

std::string show(const Option::Integer& row) {
  if (row.minus_one_is_auto && *row.value < 0) return "auto";
  return row.zero_is_auto && *row.value == 0 ? "auto" : std::to_string(*row.value);
}
std::string show(const Option::Number& row) {
  return row.minus_one_is_auto && *row.value < 0 ? "auto" : fmt::format("{}", *row.value);
}
std::string show(const Option::Switch& row) { return *row.value ? "on" : "off"; }
std::string show(const Option::Text& row) { return *row.value; }
std::string show(const Option::Choice& row) { return row.words.at(row.chosen()); }
std::string show(const Option::Device& row) { return to_string(*row.value); }
std::string show(const Option::Integers& row) { return *row.value; }
std::string show(const Option::List& row) { return join(*row.values, ","); }

std::string form(const Option::Integer& row) {
  return row.zero_is_auto || row.minus_one_is_auto ? "N|auto" : "N";
}
std::string form(const Option::Number& row) { return row.minus_one_is_auto ? "X|auto" : "X"; }
std::string form(const Option::Switch& /*row*/) { return "on|off"; }
std::string form(const Option::Text& row) { return std::string(row.value_name); }
std::string form(const Option::Choice& row) { return join(row.words, "|"); }
std::string form(const Option::Device& /*row*/) { return "auto|cpu|cuda|hip|sim:PROFILE"; }
std::string form(const Option::Integers& row) {
  return row.words.empty() ? "N,N" : join(row.words, "|") + "|N,N";
}
std::string form(const Option::List& row) { return std::string(row.value_name); }

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char letter : text) cell += letter == '|' ? "\\|" : std::string(1, letter);
  return cell;
}

}  // namespace

Status Option::set(std::string_view text) const {
  // An option's name says its unit.
  const bool is_mib = name.ends_with("-mib");
  const bool is_tokens = name.ends_with("-tokens") || name == "max-context" || name == "prefill" ||
                         name == "kv-resident";
  if ((is_mib || is_tokens) && text != "auto") {
    VARVE_ASSIGN(const int64_t size, is_mib ? parse_mib(text) : parse_tokens(text));
    return store(std::get<Integer>(target), std::to_string(size));
  }
  return std::visit([&](const auto& row) { return store(row, text); }, target);
}

std::string Option::value_text() const {
  return std::visit([](const auto& row) { return show(row); }, target);
}

std::string Option::value_name() const {
  return std::visit([](const auto& row) { return form(row); }, target);
}

std::vector<Option> option_table(Options& options) {
  std::vector<Option> table = option_table(options.engine);
  for (Option& row : option_table(options.server)) table.push_back(std::move(row));
  return table;
}

Status set_option(Options& options, std::string_view key, std::string_view value) {
  std::string name(key);
  std::replace(name.begin(), name.end(), '_', '-');
  std::vector<std::string> names;
  for (const Option& row : option_table(options)) {
    if (row.name == name) {
      const Status status = row.set(value);
      return status.ok() ? status : status.error().within(name);
    }
    names.emplace_back(row.name);
  }
  return make_error(ErrorCode::invalid_input, "there is no option '{}'{}", key,
                    suggestion(name, names));
}

Status set_option(Options& options, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) {
    return make_error(ErrorCode::invalid_input, "'{}' is not KEY=VALUE", assignment);
  }
  return set_option(options, assignment.substr(0, equals), assignment.substr(equals + 1));
}

std::string options_reference() {
  Options defaults;
  std::string text = "| Option | Default | Meaning |\n|---|---|---|\n";
  for (const Option& row : option_table(defaults)) {
    text += fmt::format("| `--{} {}` | {} | {} |\n", row.name, table_cell(row.value_name()),
                        row.value_text(), table_cell(row.help));
  }
  return text;
}

}  // namespace varve

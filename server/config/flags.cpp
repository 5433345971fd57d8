// Flags, varve's or Strata's, into the one form that the parser and config files share.
#include <algorithm>
#include <array>

#include "engine/protocol/values.h"
#include "server/config/settings.h"
#include "server/config/strata.h"

namespace varve::config {
namespace {

// Several of Strata's flags may stand alone, and the word after one may be the model.
bool is_value_of_strata_flag(std::string_view name, std::string_view word) {
  if (word.starts_with("--")) return false;
  constexpr std::array kBare = {"serve",        "batch-mtp",    "kv-grow",
                                "vram-elastic", "mmap-experts", "resident-experts"};
  const bool bare = std::find(kBare.begin(), kBare.end(), name) != kBare.end();
  return !bare || parse_switch(word).ok();
}

bool is_value_of_option(const Option& option, std::string_view word) {
  if (option.name == "vision") {
    return word == "auto" || word == "cpu" || word == "gpu" || parse_switch(word).ok();
  }
  return std::holds_alternative<Option::Switch>(option.target) ? parse_switch(word).ok()
                                                               : !word.starts_with("--");
}

}  // namespace

Result<std::vector<std::string>> normalize_flags(const std::vector<std::string>& words,
                                                 Settings& settings) {
  const std::vector<Option> table = option_table(settings.options);
  std::vector<std::string> result;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string& word = words[i];
    const size_t equals = word.find('=');
    const std::string name = word.starts_with("--") ? option_name(word) : "";
    const auto option = std::ranges::find(table, name, &Option::name);
    const StrataSetting* strata = find_strata_setting(name);
    if (option == table.end() && strata == nullptr) {
      result.push_back(word);
      continue;
    }
    std::optional<std::string> value;
    if (equals != std::string::npos) {
      value = word.substr(equals + 1);
    } else if (i + 1 < words.size() &&
               (option != table.end() ? is_value_of_option(*option, words[i + 1])
                                      : is_value_of_strata_flag(name, words[i + 1]))) {
      value = words[++i];
    }
    if ((name == "mtp" || name == "vision") && !value) value = "on";
    if (name == "layer-split" && !value) value = "auto";
    if (value) value = translate_value(name, *value, settings);
    if (option == table.end()) {
      const auto assignment = translate(*strata, "--" + name, value.value_or(""), settings);
      if (assignment) result.push_back("--" + *assignment);
      // Some take two values, and the second must not be blamed in the flag's place.
      while (strata->treatment == StrataSetting::Treatment::refused && i + 1 < words.size() &&
             !words[i + 1].starts_with("--")) {
        ++i;
      }
    } else if (value ? !value->empty() : std::holds_alternative<Option::Switch>(option->target)) {
      result.push_back(fmt::format("--{}={}", name, value.value_or("on")));
    } else {
      return make_error(ErrorCode::invalid_input, "--{} needs a value ({})", name,
                        option->value_name());
    }
  }
  return result;
}

}  // namespace varve::config

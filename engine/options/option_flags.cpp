#include "engine/options/option_flags.h"

namespace varve {

void add_flags(CommandLine& line, const std::vector<Option>& table) {
  for (const Option& row : table) {
    if (row.name == "model") continue;
    const std::string value = row.value_text();
    const bool is_switch = std::holds_alternative<Option::Switch>(row.target);
    line.custom(
        fmt::format("--{}", row.name), row.value_name(),
        fmt::format("{}{}", row.help, value.empty() ? "" : " [" + value + "]"),
        [row](const std::string& text) { return row.set(text); },
        is_switch ? std::optional<std::string>("on") : std::nullopt);
  }
}

}  // namespace varve

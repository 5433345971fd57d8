// Gives a command the flags of the table of options, grouped by subject in its --help.
#pragma once

#include <vector>

#include "engine/protocol/command_line.h"
#include "engine/protocol/options.h"

namespace varve {

inline constexpr std::string_view kCommonHeading = "Common options";
inline constexpr std::string_view kOtherHeading = "Other options";

// A flag for each row, but for `model`, which commands take as an argument.
void add_flags(CommandLine& line, const std::vector<Option>& table);

// A flag for each row, which adds "NAME=VALUE" to `assignments` and leaves the option as it is.
void add_flags_as_assignments(CommandLine& line, const std::vector<Option>& table,
                              std::vector<std::string>& assignments);

}  // namespace varve

// A statement about a run, which `--fail-if` makes its verdict.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "sim/search/report.h"

namespace varve::sim {

inline constexpr std::string_view kConditionChecker = "condition";

// How and when it holds, or nothing.
using Condition = std::function<std::optional<Violation>(const Run& run, const Report& report)>;

// "incident", "incident=KIND", "log=TEXT" with an event's name or words of a line, or "FIELD>N" and
// "FIELD<N" with a number that `varve sim --json` prints, such as "requests.failed".
Result<Condition> parse_condition(std::string_view text);

// The first failure of an engine or marked slowdown; of that kind, if one is given.
std::optional<SavedIncident> first_incident(const Run& run, std::string_view kind = {});

}  // namespace varve::sim

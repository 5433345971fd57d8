#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/status.h"

// Values as people type them. Surrounding white space is ignored.
namespace varve {

Result<int64_t> parse_integer(std::string_view text);
// A whole number that may have a unit. Tokens: "128k" and "1m", where k is 1,024.
Result<int64_t> parse_tokens(std::string_view text);
// In MiB: "512", "512m", "1.5g", "8GB", "8 GiB". All are powers of 1,024.
Result<int64_t> parse_mib(std::string_view text);
Result<double> parse_number(std::string_view text);  // finite
Result<bool> parse_switch(std::string_view text);    // on/off, true/false, yes/no, 1/0
// "0,2": up to 16 small numbers, none negative.
Result<std::vector<int32_t>> parse_integers(std::string_view text);

// "; did you mean X?" if one of `known` is close to `typed`, and otherwise "".
std::string suggestion(std::string_view typed, std::span<const std::string> known);

}  // namespace varve

// The values of the keyword `format`, as regular expressions.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/schema/regex_syntax.h"

namespace varve::schema {

struct Format {
  std::string pattern;  // all that it matches is valid
  // It leaves out only valid strings that nobody writes, such as leap seconds and quoted addresses.
  bool is_complete = true;
  int64_t most_characters = INT64_MAX;
};

// Nothing for a name that JSON Schema does not define: that is only an annotation.
std::optional<Format> find_format(std::string_view name, Reading reading = Reading::narrow);

// A pattern that matches all that any validator takes for this format, and more. What it does not
// match is surely invalid, which is what a choice between formats needs to know.
std::string_view outline_of_format(std::string_view name);

}  // namespace varve::schema

// Values as text, the way Python's str(), repr(), % and format() write them.
#pragma once

#include "server/jinja/value.h"

namespace varve::jinja {

// str(), except that an undefined value is empty.
void print(const Value& value, Text& out);
Value to_string(const Value& value, Budget& budget);

// The shortest digits that read back as the same number.
std::string spell_real(double value);

// Both know plain fields only: %s and %d; {}, {0} and {name}.
Value percent_format(const Value& format, std::span<const Value> values, Budget& budget);
Value brace_format(const Value& format, const Arguments& arguments);

}  // namespace varve::jinja

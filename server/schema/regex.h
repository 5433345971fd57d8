// Turns a regular expression into an automaton.
#pragma once

#include "server/schema/regex_syntax.h"

namespace varve::schema {

// For the strings in which `pattern` matches somewhere. The error names what stands in the way.
Result<Automaton> compile_pattern(std::string_view pattern, Reading reading, Budget& budget);

}  // namespace varve::schema

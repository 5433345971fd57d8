// Values from and to JSON, as Python's json module reads and writes it.
#pragma once

#include <optional>

#include "server/jinja/value.h"

namespace varve::jinja {

// All its strings count as a request's. Nothing if it is invalid, or nests more than 64 deep.
std::optional<Value> parse_json(std::string_view json, Budget& budget);

// The filter `tojson` as transformers defines it: json.dumps(), without ensure_ascii by default.
Value to_json(const Value& value, const Arguments& arguments);

}  // namespace varve::jinja

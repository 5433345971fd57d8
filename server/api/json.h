// The JSON that the server writes. What may be large is not built as a tree, but put in as text.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace varve::api {

// It takes the place of the library's binary values.
struct JsonText : std::vector<uint8_t> {};

// Keeps the order of keys.
using Json =
    nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t,
                         double, std::allocator, nlohmann::adl_serializer, JsonText>;

}  // namespace varve::api

// The library allocates while it destroys a value, and a failure in a destructor would end the
// server. This specialisation allocates nothing. All code sees it, as the type is named only here.
template <>
void varve::api::Json::json_value::destroy(value_t t);

namespace varve::api {

// A value that to_text() writes as it is. `json` is valid.
Json verbatim(std::string_view json);
// To verbatim("[]"), or what that has become: one more item, or those of another such array.
void append_item(Json& array, const Json& item);
void append_items(Json& array, const Json& more);

// On one line. Invalid UTF-8 becomes U+FFFD.
std::string to_text(const Json& json);

}  // namespace varve::api

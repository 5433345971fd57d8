// Checks a value against a schema.
#pragma once

#include "server/schema/document.h"

namespace varve::schema {

// `if_unknown` is the answer where that depends on a keyword that cannot be checked, or where the
// budget runs out.
bool fits(const Value& value, const Nodes& nodes, Document& document, bool if_unknown);

// Adds the schemas that `node` gives the member with this name. False if a pattern for names
// cannot be compiled, so that there may be more.
bool add_member_schemas(const Node& node, std::string_view name, Document& document,
                        Nodes& schemas);

}  // namespace varve::schema

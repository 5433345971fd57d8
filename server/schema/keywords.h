// Reads the keywords of JSON Schema, from draft 4 to 2020-12, into nodes.
#pragma once

#include "server/schema/document.h"

namespace varve::schema {

// Adds to `document` the nodes that `json` leads to, and returns its own.
const Node* read_keywords(const Value& json, Document& document);

}  // namespace varve::schema

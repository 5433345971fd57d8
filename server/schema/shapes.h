// What a case asks of a number, a string, an array or an object, with its nodes' conditions merged.
// In a loose document nothing here fails: a condition that cannot be kept is left out.
#pragma once

#include "server/schema/cases.h"

namespace varve::schema {

struct NumberShape {
  Kinds kinds = kNumber;
  Bound low;
  Bound high;
  std::vector<const Value*> multiples_of;
};
NumberShape number_shape(const Case& one);

struct StringShape {
  Automaton texts;
  int64_t most_characters = Count::kUnlimited;  // a counter is far smaller than a state for each
};
Result<StringShape> string_shape(const Case& one, Document& document);

struct ArrayShape {
  Count count;
  std::vector<Nodes> first_items;
  Nodes other_items;
  const Value* unique_items = nullptr;
};
ArrayShape array_shape(const Case& one, Document& document);

struct Property {
  std::string_view name;
  Nodes schema;
  bool is_required = false;
};
// The members that the case names, in their order.
Result<std::vector<Property>> properties_of(const Case& one, Document& document);

struct ObjectShape {
  // Members with other names.
  struct Others {
    StringShape names;
    Nodes schema;
    bool is_asked_for = false;  // by additionalProperties or patternProperties
  };

  Count count;
  std::vector<Property> properties;
  // An object that declares its members gets only the others that it asks for.
  std::vector<Others> others;
};
Result<ObjectShape> object_shape(const Case& one, Document& document, CaseFinder& finder);

}  // namespace varve::schema

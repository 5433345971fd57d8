// Finds what a `$ref` points to, within one schema.
#pragma once

#include <map>
#include <string_view>

#include "engine/seam/budget.h"
#include "server/schema/value.h"

namespace varve::schema {

class References {
 public:
  References(const Value& root, Budget& budget);

  // Null if it points outside the schema, or at nothing.
  const Value* resolve(const Value& reference);

 private:
  using Members = std::map<std::string_view, const Value*>;

  void note_names(const Value& value, const Value& resource);
  const Value* named(std::string_view address);
  const Value* follow(const Value* from, std::string_view pointer);
  const Value* child(const Value& parent, const std::string& key);

  const Value& root_;
  Budget& budget_;
  Members resources_;                               // the schemas with an `$id`, by that
  std::map<const Value*, Members> anchors_;         // of each resource, without the #
  std::map<const Value*, const Value*> enclosing_;  // each reference's nearest resource
  std::map<const Value*, Members> members_;         // of the objects that pointers go through
};

}  // namespace varve::schema

// The ways in which a value can fail a schema, each as a schema of its own.
#pragma once

#include "server/schema/document.h"

namespace varve::schema {

// Some ways cannot be said exactly, such as "two of the items are equal". A strict document leaves
// those out, and a loose one puts in all values of that kind.
class Negation {
 public:
  explicit Negation(Document& document) : document_(document) {}

  const Nodes& ways_to_fail(const Node* node);
  // An object without the member, and one whose member fails `schema`.
  const Node* without(std::string_view name);
  const Node* with_failing(std::string_view name, const Node* schema);

 private:
  const Node* anything_but(const Node* node);
  void fail_constants(const Node& node, Nodes& ways);
  void fail_count(Count count, Kinds kind, Count Node::* field, Nodes& ways);
  void add_inexact(Kinds kinds, Nodes& ways);

  Document& document_;
  std::map<const Node*, Nodes> ways_;
  std::map<const Node*, const Node*> opposites_;
  std::map<std::pair<std::string_view, const Node*>, const Node*> members_;
};

}  // namespace varve::schema

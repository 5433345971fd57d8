#include "server/schema/negation.h"

#include <algorithm>

namespace varve::schema {

const Nodes& Negation::ways_to_fail(const Node* node) {
  const auto [entry, is_new] = ways_.try_emplace(node);
  Nodes& ways = entry->second;
  if (!is_new) return ways;
  const auto add = [&](Node way) { ways.push_back(document_.add(std::move(way))); };

  if (node->kinds != kAnyKind) add({.kinds = static_cast<Kinds>(~node->kinds)});
  if (node->problem.keyword != nullptr) add_inexact(kAnyKind, ways);
  if (node->enumeration != nullptr) fail_constants(*node, ways);

  const auto flipped = [](Bound bound) { return Bound{bound.limit, !bound.is_exclusive}; };
  if (node->low.limit != nullptr) add({.kinds = kNumber, .high = flipped(node->low)});
  if (node->high.limit != nullptr) add({.kinds = kNumber, .low = flipped(node->high)});
  if (node->multiple_of != nullptr) add_inexact(kNumber, ways);

  fail_count(node->length, kString, &Node::length, ways);
  for (const TextRule rule : node->text_rules) {
    add({.kinds = kString, .text_rules = {{rule.kind, rule.source, !rule.is_negated}}});
  }

  // Of the items after the listed ones, only the first is made to fail.
  fail_count(node->item_count, kArray, &Node::item_count, ways);
  Nodes items = node->first_items;
  if (node->other_items != nullptr) items.push_back(node->other_items);
  for (size_t index = 0; index < items.size() && document_.budget().keep(8 * index); ++index) {
    Nodes first(index, document_.anything());
    first.push_back(anything_but(items[index]));
    add({.kinds = kArray,
         .item_count = {std::ssize(first)},
         .first_items = std::move(first),
         .other_items = document_.anything()});
  }
  if (node->other_items != nullptr || node->unique_items != nullptr) add_inexact(kArray, ways);

  fail_count(node->member_count, kObject, &Node::member_count, ways);
  for (const std::string_view name : node->required) {
    if (!document_.budget().spent()) ways.push_back(without(name));
  }
  for (const auto& [name, schema] : node->properties) ways.push_back(with_failing(name, schema));
  if (node->other_properties != nullptr || node->property_names != nullptr ||
      !node->pattern_properties.empty()) {
    add_inexact(kObject, ways);
  }

  for (const Node* part : node->all_of) ways.push_back(anything_but(part));
  ways.insert(ways.end(), node->none_of.begin(), node->none_of.end());
  for (const Choice& choice : node->choices) {
    add({.none_of = choice.options});
    if (choice.is_exclusive) add_inexact(kAnyKind, ways);
  }
  return ways;
}

// Null and the booleans are kinds of their own, so they need nothing here.
void Negation::fail_constants(const Node& node, Nodes& ways) {
  if ((node.kinds & kString) != 0) {
    ways.push_back(document_.add(
        {.kinds = kString, .text_rules = {{TextRule::Kind::constants, node.enumeration, true}}}));
  }
  add_inexact(node.kinds & (kArray | kObject), ways);
  std::vector<const Value*> numbers;
  for (const auto& [text, value] : node.constants) {
    if (value->is(kNumber)) numbers.push_back(value);
  }
  if (numbers.empty()) return;
  std::ranges::sort(numbers, {}, &Value::number);
  for (size_t gap = 0; gap <= numbers.size() && !document_.budget().spent(); ++gap) {
    ways.push_back(document_.add({.kinds = kNumber,
                                  .low = {gap > 0 ? numbers[gap - 1] : nullptr, true},
                                  .high = {gap < numbers.size() ? numbers[gap] : nullptr, true}}));
  }
}

void Negation::fail_count(Count count, Kinds kind, Count Node::* field, Nodes& ways) {
  const auto add = [&](Count outside) {
    Node* way = document_.add({.kinds = kind});
    way->*field = outside;
    ways.push_back(way);
  };
  if (count.least > 0) add({0, count.least - 1});
  if (count.most < Count::kUnlimited) add({count.most + 1});
}

void Negation::add_inexact(Kinds kinds, Nodes& ways) {
  if (document_.is_loose() && kinds != 0) ways.push_back(document_.add({.kinds = kinds}));
}

const Node* Negation::anything_but(const Node* node) {
  const Node*& opposite = opposites_[node];
  if (opposite == nullptr) opposite = document_.add({.none_of = {node}});
  return opposite;
}

const Node* Negation::without(std::string_view name) {
  const Node*& node = members_[{name, nullptr}];
  if (node == nullptr) {
    node = document_.add({.kinds = kObject, .properties = {{name, document_.nothing()}}});
  }
  return node;
}

const Node* Negation::with_failing(std::string_view name, const Node* schema) {
  const Node*& node = members_[{name, schema}];
  if (node == nullptr) {
    node = document_.add(
        {.kinds = kObject, .properties = {{name, anything_but(schema)}}, .required = {name}});
  }
  return node;
}

}  // namespace varve::schema

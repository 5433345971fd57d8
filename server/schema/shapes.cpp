#include "server/schema/shapes.h"

#include <algorithm>

#include "server/schema/formats.h"
#include "server/schema/validate.h"

namespace varve::schema {
namespace {

using Others = ObjectShape::Others;

constexpr size_t kMaxKindsOfOthers = 64;

Error too_large() {
  return {ErrorCode::invalid_input, "it is too large: a string's conditions make too many cases"};
}

// Narrows `texts` to those that keep to `rule`.
Status apply(TextRule rule, Reading reading, Document& document, Automaton& texts) {
  const Result<Automaton>& automaton = document.automaton(rule, reading);
  if (!automaton.ok()) {
    // Finding the place takes a pass through the document.
    if (document.is_loose()) return automaton.error();
    return document.error_at(*rule.source, "is not supported: it has " + automaton.error().message);
  }
  std::optional<Automaton> both = intersection(texts, *automaton, document.budget());
  if (!both) return too_large();
  texts = *std::move(both);
  return {};
}

// Divides each kind of member by the patterns of `node` that its name matches.
Result<std::vector<Others>> divide(const std::vector<Others>& kinds, const Node& node,
                                   Document& document) {
  std::vector<std::pair<Others, bool>> parts;  // with whether a pattern matches
  parts.reserve(kinds.size());
  for (const Others& kind : kinds) parts.emplace_back(kind, false);
  for (const auto& [pattern, schema] : node.pattern_properties) {
    std::vector<std::pair<Others, bool>> divided;
    for (const auto& [part, matched] : parts) {
      for (const bool matches : {true, false}) {
        Others next = part;
        VARVE_TRY(apply({pattern.kind, pattern.source, !matches}, Reading::narrow, document,
                        next.names.texts));
        if (matches) next.schema.push_back(schema);
        if (!next.names.texts.is_empty()) divided.emplace_back(std::move(next), matched || matches);
      }
    }
    if (divided.size() > kMaxKindsOfOthers) return too_large();
    parts = std::move(divided);
  }
  std::vector<Others> result;
  for (auto& [part, matched] : parts) {
    if (!matched && node.other_properties != nullptr) part.schema.push_back(node.other_properties);
    part.is_asked_for = !part.schema.empty();
    if (std::ranges::count(part.schema, document.nothing()) == 0) result.push_back(std::move(part));
  }
  return result;
}

// The names that propertyNames allows, in several sets.
Result<std::vector<StringShape>> allowed_names(const Case& one, Document& document,
                                               CaseFinder& finder) {
  Nodes schemas;
  for (const Node* node : one.nodes) {
    if (node->property_names != nullptr) schemas.push_back(node->property_names);
  }
  const Result<Cases>& found = finder.cases_of(schemas);
  VARVE_TRY(found);
  if (found->cases.size() > kMaxKindsOfOthers) return too_large();
  std::vector<StringShape> sets;
  for (const Case& name : found->cases) {
    if ((name.kinds & kString) == 0) continue;
    VARVE_ASSIGN(sets.emplace_back(), string_shape(name, document));
  }
  std::vector<std::string_view> constants;
  for (const Value* constant : found->constants) {
    if (constant->is(kString)) constants.emplace_back(constant->text);
  }
  if (constants.empty()) return sets;
  std::optional<Automaton> listed = one_of_texts(constants, document.budget());
  if (!listed) return too_large();
  sets.push_back({*std::move(listed)});
  return sets;
}

Result<std::vector<Others>> others_of(const Case& one, const std::vector<Property>& properties,
                                      Document& document, CaseFinder& finder) {
  std::vector<std::string_view> names;
  names.reserve(properties.size());
  for (const Property& property : properties) names.push_back(property.name);
  const std::optional<Automaton> named = one_of_texts(names, document.budget());
  if (!named) return too_large();
  const Automaton unnamed = complement(*named);

  std::vector<Others> kinds;
  VARVE_ASSIGN(const std::vector<StringShape> sets, allowed_names(one, document, finder));
  for (const StringShape& set : sets) {
    std::optional<Automaton> both = intersection(set.texts, unnamed, document.budget());
    if (!both) return too_large();
    kinds.push_back({{*std::move(both), set.most_characters}});
  }
  for (const Node* node : one.nodes) {
    if (node->other_properties == nullptr && node->pattern_properties.empty()) continue;
    for (const Others& kind : kinds) {
      if (!document.budget().work(kind.names.texts.states.size())) return too_large();
    }
    VARVE_ASSIGN(kinds, divide(kinds, *node, document));
  }
  return kinds;
}

}  // namespace

NumberShape number_shape(const Case& one) {
  NumberShape shape{static_cast<Kinds>(one.kinds & kNumber)};
  for (const Node* node : one.nodes) {
    shape.low.narrow(node->low, 1);
    shape.high.narrow(node->high, -1);
    if (node->multiple_of != nullptr) shape.multiples_of.push_back(node->multiple_of);
  }
  return shape;
}

Result<StringShape> string_shape(const Case& one, Document& document) {
  Count length;
  Automaton texts = any_text();
  for (const Node* node : one.nodes) {
    length.narrow(node->length);
    for (const TextRule rule : node->text_rules) {
      if (rule.kind == TextRule::Kind::format && !rule.is_negated && document.budget().work(100)) {
        length.narrow({0, find_format(rule.source->text)->most_characters});
      }
      const Status applied = apply(rule, document.reading(), document, texts);
      if (!document.is_loose()) VARVE_TRY(applied);
    }
  }
  if (length.least > texts.distances()[0] && !texts.is_empty()) {
    std::optional<Automaton> long_enough = texts_of_at_least(length.least, document.budget());
    if (long_enough) long_enough = intersection(texts, *long_enough, document.budget());
    if (!long_enough && !document.is_loose()) return too_large();
    if (long_enough) texts = *std::move(long_enough);
  }
  return StringShape{std::move(texts), length.most};
}

ArrayShape array_shape(const Case& one, Document& document) {
  ArrayShape shape;
  size_t listed = 0;
  for (const Node* node : one.nodes) {
    shape.count.narrow(node->item_count);
    listed = std::max(listed, node->first_items.size());
    if (node->other_items != nullptr) shape.other_items.push_back(node->other_items);
    if (node->unique_items != nullptr) shape.unique_items = node->unique_items;
  }
  if (!document.budget().keep(8 * listed * (3 + one.nodes.size()))) return {};
  shape.first_items.resize(listed);
  for (size_t index = 0; index < listed; ++index) {
    for (const Node* node : one.nodes) {
      const Node* item =
          index < node->first_items.size() ? node->first_items[index] : node->other_items;
      if (item != nullptr) shape.first_items[index].push_back(item);
    }
  }
  // A tuple that says no more is meant to have its listed items.
  if (listed > 0 && shape.other_items.empty() && !document.is_loose()) {
    if (shape.count.least == 0) shape.count.least = std::min<int64_t>(listed, shape.count.most);
    shape.count.narrow({0, std::max<int64_t>(listed, shape.count.least)});
  }
  return shape;
}

Result<std::vector<Property>> properties_of(const Case& one, Document& document) {
  std::vector<Property> properties;
  std::map<std::string_view, size_t> places;
  const auto note = [&](std::string_view name) -> Property& {
    document.budget().work(4 + name.size() / 8);
    const auto [place, is_new] = places.try_emplace(name, properties.size());
    return is_new ? properties.emplace_back(Property{name}) : properties[place->second];
  };
  for (const Node* node : one.nodes) {
    for (const std::string_view name : node->declared) note(name);
  }
  const size_t declared = properties.size();
  for (const Node* node : one.nodes) {
    for (const std::string_view name : node->required) note(name).is_required = true;
    for (const auto& [name, schema] : node->properties) note(name);
    for (const auto& [pattern, schema] : node->pattern_properties) {
      Automaton names = any_text();
      if (!document.is_loose()) VARVE_TRY(apply(pattern, Reading::narrow, document, names));
    }
  }
  for (Property& property : properties) {
    if (!document.budget().work(one.nodes.size())) break;
    for (const Node* node : one.nodes) {
      // zod writes an intersection as closed objects, which rule out each other's members.
      if (document.is_loose() && property.is_required && places.at(property.name) < declared &&
          node->other_properties == document.nothing() &&
          !node->properties.contains(property.name)) {
        continue;
      }
      add_member_schemas(*node, property.name, document, property.schema);
      if (node->property_names != nullptr &&
          !fits({.kind = kString, .text = std::string(property.name)}, {node->property_names},
                document, document.is_loose())) {
        property.schema.push_back(document.nothing());
      }
    }
  }
  return properties;
}

Result<ObjectShape> object_shape(const Case& one, Document& document, CaseFinder& finder) {
  ObjectShape shape;
  VARVE_ASSIGN(shape.properties, properties_of(one, document));
  bool declares = false;
  bool asks = false;
  const Value* min_properties = nullptr;
  for (const Node* node : one.nodes) {
    if (node->member_count.least > shape.count.least) min_properties = node->min_properties;
    shape.count.narrow(node->member_count);
    declares = declares || !node->declared.empty() || !node->pattern_properties.empty();
    asks = asks || !node->pattern_properties.empty() ||
           (node->other_properties != nullptr && node->other_properties != document.nothing());
  }
  const int64_t missing = shape.count.least - std::ssize(shape.properties);
  // Nothing keeps other members from having the same name, so they count as one.
  if (missing > 1 && document.is_loose()) shape.count.least = 1;
  if (missing > 1 && !document.is_loose() && min_properties != nullptr) {
    return document.error_at(*min_properties, "is not supported beyond the declared properties");
  }
  if (declares && !asks && missing <= 0) return shape;
  Result<std::vector<Others>> others = others_of(one, shape.properties, document, finder);
  if (!others.ok() && !document.is_loose()) return others.error();
  shape.others = others.ok() ? *std::move(others) : std::vector{Others{{any_text()}, {}, true}};
  if (declares && asks) {
    std::erase_if(shape.others, [](const Others& kind) { return !kind.is_asked_for; });
  }
  return shape;
}

}  // namespace varve::schema

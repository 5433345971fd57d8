#include "server/schema/validate.h"

#include <algorithm>
#include <cmath>

namespace varve::schema {
namespace {

class Validator {
 public:
  Validator(Document& document, bool if_unknown, int depth)
      : document_(document), if_unknown_(if_unknown), depth_(depth) {}

  bool fits(const Value& value, const Node* node) const {
    constexpr int kMaxDepth = 200;
    if (node == nullptr) return true;
    if (!value.is(node->kinds)) return false;
    if (depth_ > kMaxDepth || !document_.budget().work(2)) return if_unknown_;
    if (node->problem.keyword != nullptr && !if_unknown_) return false;
    const Validator inner(document_, if_unknown_, depth_ + 1);
    return inner.fits_constants(value, *node) &&
           (!value.is(kNumber) || fits_number(value, *node)) &&
           (!value.is(kString) || inner.fits_string(value.text, *node)) &&
           (!value.is(kArray) || inner.fits_array(value, *node)) &&
           (!value.is(kObject) || inner.fits_object(value, *node)) &&
           inner.fits_combinations(value, *node);
  }

  bool fits_all(const Value& value, const Nodes& nodes) const {
    return std::ranges::all_of(nodes, [&](const Node* node) { return fits(value, node); });
  }

 private:
  std::string paid_identity(const Value& value) const {
    std::string text = identity(value);
    document_.budget().work(4 + text.size() / 2);
    return text;
  }

  bool fits_constants(const Value& value, const Node& node) const {
    if (node.enumeration == nullptr) return true;
    // A long oneOf of constants asks this for each pair of them.
    if (node.constants.size() == 1 && value.is(kString | kNumber)) {
      const Value& only = *node.constants.begin()->second;
      document_.budget().work(value.text.size() / 64);
      return value.is(kString) ? value.text == only.text : value.number == only.number;
    }
    return node.constants.contains(paid_identity(value));
  }

  static bool fits_number(const Value& value, const Node& node) {
    if (!node.low.admits(value.number, 1) || !node.high.admits(value.number, -1)) return false;
    if (node.multiple_of == nullptr) return true;
    // A double holds neither 0.07 nor 0.01 exactly.
    const double times = value.number / node.multiple_of->number;
    return std::abs(times - std::round(times)) <= std::abs(times) * 1e-15;
  }

  bool fits_string(std::string_view text, const Node& node) const {
    document_.budget().work(text.size() / 8);
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    if (!node.length.has(std::ranges::count_if(text, starts_character))) return false;
    return std::ranges::all_of(node.text_rules, [&](TextRule rule) {
      const auto& automaton =
          document_.automaton(rule, if_unknown_ ? Reading::wide : Reading::narrow);
      return automaton.ok() ? automaton->accepts(text) : if_unknown_;
    });
  }

  bool fits_array(const Value& array, const Node& node) const {
    if (!node.item_count.has(array.items.size())) return false;
    std::set<std::string> seen;
    for (size_t index = 0; index < array.items.size(); ++index) {
      const Value& item = array.items[index];
      if (!document_.budget().work(1)) return if_unknown_;
      if (!fits(item,
                index < node.first_items.size() ? node.first_items[index] : node.other_items) ||
          (node.unique_items != nullptr && !seen.insert(paid_identity(item)).second)) {
        return false;
      }
    }
    return true;
  }

  bool fits_object(const Value& object, const Node& node) const {
    if (!node.member_count.has(object.items.size())) return false;
    size_t required = 0;
    for (const Value& member : object.items) {
      if (!document_.budget().work(2 + member.key.size() / 8)) return if_unknown_;
      required += node.required.count(member.key);
      Nodes schemas;
      if ((!add_member_schemas(node, member.key, document_, schemas) && !if_unknown_) ||
          !fits_all(member, schemas) ||
          !fits({.kind = kString, .text = member.key}, node.property_names)) {
        return false;
      }
    }
    return required >= node.required.size();
  }

  bool fits_combinations(const Value& value, const Node& node) const {
    const Validator contrary(document_, !if_unknown_, depth_);
    const auto count = [&](const Validator& validator, const Nodes& nodes) {
      document_.budget().work(nodes.size());
      return std::ranges::count_if(nodes,
                                   [&](const Node* one) { return validator.fits(value, one); });
    };
    return fits_all(value, node.all_of) && count(contrary, node.none_of) == 0 &&
           std::ranges::all_of(node.choices, [&](const Choice& choice) {
             return count(*this, choice.options) > 0 &&
                    (!choice.is_exclusive || count(contrary, choice.options) <= 1);
           });
  }

  Document& document_;
  bool if_unknown_;
  int depth_;
};

}  // namespace

bool fits(const Value& value, const Nodes& nodes, Document& document, bool if_unknown) {
  return Validator(document, if_unknown, 0).fits_all(value, nodes);
}

bool add_member_schemas(const Node& node, std::string_view name, Document& document,
                        Nodes& schemas) {
  const size_t before = schemas.size();
  const auto declared = node.properties.find(name);
  if (declared != node.properties.end()) schemas.push_back(declared->second);
  for (const auto& [rule, schema] : node.pattern_properties) {
    const Result<Automaton>& names = document.automaton(rule, Reading::narrow);
    if (!names.ok() || !document.budget().work(1 + name.size() / 8)) return false;
    if (names->accepts(name)) schemas.push_back(schema);
  }
  if (schemas.size() == before && node.other_properties != nullptr) {
    schemas.push_back(node.other_properties);
  }
  return true;
}

}  // namespace varve::schema

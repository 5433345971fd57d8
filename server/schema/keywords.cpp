#include "server/schema/keywords.h"

#include <algorithm>
#include <array>
#include <span>

#include "server/schema/formats.h"
#include "server/schema/references.h"

namespace varve::schema {
namespace {

constexpr auto kTypeNames =
    std::to_array<std::pair<std::string_view, Kinds>>({{"null", kNull},
                                                       {"boolean", kBoolean},
                                                       {"integer", kInteger},
                                                       {"number", kNumber},
                                                       {"string", kString},
                                                       {"array", kArray},
                                                       {"object", kObject}});

// The elements of an array, or else the value itself.
std::span<const Value> one_or_more(const Value& value) {
  return value.is(kArray) ? std::span(value.items) : std::span(&value, 1);
}

class KeywordReader {
 public:
  KeywordReader(const Value& json, Document& document)
      : document_(document), references_(json, document.budget()) {}

  const Node* read_all(const Value& json) {
    const Node* root = node_for(json);
    // Up to draft 7, what stands beside a reference does not count.
    const Value* draft = json.find("$schema");
    const bool references_stand_alone =
        draft != nullptr && draft->text.find("/draft-0") != std::string::npos;
    // From a list, since references nest without limit.
    for (size_t next = 0; next < unread_.size() && document_.budget().work(1); ++next) {
      std::tie(schema_, node_) = unread_[next];
      const Value* alone = references_stand_alone ? sibling("$ref") : nullptr;
      for (const Value& keyword : alone != nullptr ? std::span(alone, 1) : schema_->items) {
        if (!keyword.is(kNull) || keyword.key == "const") read(keyword);
      }
    }
    cut_loops();
    return root;
  }

 private:
  Node* add(Node node) { return made_.emplace_back(document_.add(std::move(node))); }

  const Node* node_for(const Value& schema) {
    if (schema.is(kFalse)) return document_.nothing();
    if (schema.is(kTrue | kNull) || (schema.is(kObject) && schema.items.empty()) ||
        document_.budget().spent()) {
      return document_.anything();
    }
    const auto [entry, is_new] = nodes_.try_emplace(&schema);
    if (!is_new) return entry->second;
    entry->second = add({});
    if (schema.is(kObject)) {
      unread_.emplace_back(&schema, entry->second);
    } else {
      entry->second->problem = {&schema, "must be a schema"};
    }
    return entry->second;
  }

  Nodes nodes_for(const Value& list) {
    Nodes nodes;
    if (!expect(list, kArray, "must be an array")) return nodes;
    for (const Value& schema : list.items) nodes.push_back(node_for(schema));
    return nodes;
  }

  void refuse(const Value& keyword, std::string_view why) {
    if (node_->problem.keyword == nullptr) node_->problem = {&keyword, why};
  }
  bool expect(const Value& keyword, Kinds kinds, std::string_view why) {
    if (!keyword.is(kinds)) refuse(keyword, why);
    return keyword.is(kinds);
  }
  const Value* sibling(std::string_view key) const {
    const Value* found = schema_->find(key);
    return found == nullptr || found->is(kNull) ? nullptr : found;
  }

  // Any other keyword is an annotation.
  void read(const Value& keyword) {
    const std::string& key = keyword.key;
    if (key == "type") read_type(keyword);
    if (key == "const") read_constants(keyword, {&keyword, 1});
    if (key == "enum" && expect(keyword, kArray, "must be an array")) {
      read_constants(keyword, keyword.items);
    }
    read_for_numbers(keyword);
    read_for_strings(keyword);
    read_for_arrays(keyword);
    read_for_objects(keyword);
    read_combination(keyword);
    if (key == "contains" || key == "$dynamicRef" || key == "$recursiveRef" ||
        ((key == "unevaluatedItems" || key == "unevaluatedProperties") && !keyword.is(kTrue))) {
      refuse(keyword, "is not supported");
    }
  }

  void read_type(const Value& keyword) {
    Kinds kinds = 0;
    for (const Value& name : one_or_more(keyword)) {
      const auto* type =
          std::ranges::find(kTypeNames, name.text, [](const auto& row) { return row.first; });
      if (type == kTypeNames.end()) return refuse(name, "must be the name of a JSON type");
      kinds |= type->second;
    }
    // OpenAPI's way to allow null. Validators of JSON Schema do not know it.
    const Value* nullable = sibling("nullable");
    if (document_.is_loose() && nullable != nullptr && nullable->is(kTrue)) kinds |= kNull;
    node_->kinds &= kinds;
  }

  void read_constants(const Value& keyword, std::span<const Value> values) {
    Node* node = node_;
    if (node->enumeration != nullptr) node_->all_of.push_back(node = add({}));
    node->enumeration = &keyword;
    Kinds kinds = 0;
    for (const Value& value : values) {
      kinds |= value.kind;
      std::string text = identity(value);
      document_.budget().work(text.size() / 16);
      node->constants.emplace(std::move(text), &value);
    }
    node->kinds &= kinds;
  }

  void read_count(const Value& keyword, std::string_view suffix, Count& count) {
    const bool is_least = keyword.key.starts_with("min");
    if ((!is_least && !keyword.key.starts_with("max")) ||
        std::string_view(keyword.key).substr(3) != suffix) {
      return;
    }
    if (!keyword.is(kInteger) || keyword.number < 0) {
      return refuse(keyword, "must be a whole number of 0 or more");
    }
    (is_least ? count.least : count.most) =
        static_cast<int64_t>(std::min<double>(keyword.number, Count::kUnlimited));
  }

  void read_bound(const Value& keyword, std::string_view inclusive, std::string_view exclusive,
                  double sign, Bound& bound) {
    if (keyword.key != inclusive && keyword.key != exclusive) return;
    if (keyword.key == exclusive && keyword.is(kBoolean)) return;
    if (!expect(keyword, kNumber, "must be a number")) return;
    // In draft 4 the exclusive keyword is a flag on the other.
    const Value* flag = sibling(exclusive);
    bound.narrow({&keyword, keyword.key == exclusive || (flag != nullptr && flag->is(kTrue))},
                 sign);
  }

  void read_for_numbers(const Value& keyword) {
    read_bound(keyword, "minimum", "exclusiveMinimum", 1, node_->low);
    read_bound(keyword, "maximum", "exclusiveMaximum", -1, node_->high);
    if (keyword.key != "multipleOf") return;
    if (keyword.number <= 0) return refuse(keyword, "must be a number above 0");
    node_->multiple_of = &keyword;
  }

  void read_for_strings(const Value& keyword) {
    read_count(keyword, "Length", node_->length);
    if (keyword.key == "pattern" && expect(keyword, kString, "must be a string")) {
      node_->text_rules.push_back({TextRule::Kind::pattern, &keyword});
    }
    if (keyword.key != "format" || !document_.budget().work(100)) return;
    const std::optional<Format> format = find_format(keyword.text);
    // Where there is a pattern too, that says what the tool really takes.
    if (!format ||
        (document_.is_loose() && (!format->is_complete || sibling("pattern") != nullptr))) {
      return;
    }
    node_->text_rules.push_back({TextRule::Kind::format, &keyword});
  }

  void read_for_arrays(const Value& keyword) {
    const std::string& key = keyword.key;
    read_count(keyword, "Items", node_->item_count);
    if (key == "prefixItems" || (key == "items" && keyword.is(kArray))) {
      node_->first_items = nodes_for(keyword);
    } else if (key == "items" || (key == "additionalItems" && sibling("items") != nullptr &&
                                  sibling("items")->is(kArray))) {
      node_->other_items = node_for(keyword);
    } else if (key == "uniqueItems" && keyword.is(kTrue)) {
      node_->unique_items = &keyword;
    }
  }

  void read_required(const Value& names, Node& node) {
    for (const Value& name : names.items) {
      if (expect(name, kString, "must be a string")) node.required.insert(name.text);
    }
  }

  void read_for_objects(const Value& keyword) {
    const std::string& key = keyword.key;
    read_count(keyword, "Properties", node_->member_count);
    if (key == "minProperties") node_->min_properties = &keyword;
    if (key == "additionalProperties") node_->other_properties = node_for(keyword);
    if (key == "propertyNames") node_->property_names = node_for(keyword);
    // In draft 3 it is a flag, which later validators pass over.
    if (key == "required" && !keyword.is(kBoolean) && expect(keyword, kArray, "must be an array")) {
      read_required(keyword, *node_);
    }
    const bool is_dependency =
        key == "dependencies" || key == "dependentRequired" || key == "dependentSchemas";
    if (key != "properties" && key != "patternProperties" && !is_dependency) return;
    if (!expect(keyword, kObject, "must be an object")) return;
    for (const Value& member : keyword.items) {
      if (document_.budget().spent()) return;
      if (is_dependency) {
        read_dependency(member);
      } else if (key == "patternProperties") {
        node_->pattern_properties.push_back(
            {{TextRule::Kind::key_pattern, &member}, node_for(member)});
      } else if (node_->properties.emplace(member.key, node_for(member)).second) {
        node_->declared.emplace_back(member.key);
      }
    }
  }

  // Either the member is absent, or what depends on it holds.
  void read_dependency(const Value& member) {
    Node* holds = add({.kinds = kObject});
    if (member.is(kArray)) {
      read_required(member, *holds);
    } else {
      holds->all_of = {node_for(member)};
    }
    node_->choices.push_back({{add({.properties = {{member.key, document_.nothing()}}}), holds}});
  }

  void read_combination(const Value& keyword) {
    const std::string& key = keyword.key;
    if (key == "$ref") {
      const Value* target = keyword.is(kString) ? references_.resolve(keyword) : nullptr;
      if (target == nullptr) return refuse(keyword, "does not point into this schema");
      node_->all_of.push_back(node_for(*target));
    } else if (key == "allOf") {
      for (const Node* part : nodes_for(keyword)) node_->all_of.push_back(part);
    } else if ((key == "anyOf" || key == "oneOf") && expect(keyword, kArray, "must be an array")) {
      node_->choices.push_back({nodes_for(keyword), key == "oneOf"});
    } else if (key == "not") {
      node_->none_of.push_back(node_for(keyword));
    } else if (key == "if") {
      const auto branch = [&](std::string_view name) {
        return sibling(name) == nullptr ? document_.anything() : node_for(*sibling(name));
      };
      const Node* condition = node_for(keyword);
      node_->choices.push_back({{add({.all_of = {condition, branch("then")}}),
                                 add({.all_of = {branch("else")}, .none_of = {condition}})}});
    }
  }

  // A schema that leads back to itself before it has gone into the value says nothing that could
  // be checked. No value fits by that way.
  void cut_loops() {
    enum class Mark { new_node, on_path, done };
    std::map<const Node*, std::pair<Node*, Mark>> marks;
    for (Node* node : made_) marks.emplace(node, std::pair(node, Mark::new_node));
    struct Visit {
      Mark* mark;
      std::vector<const Node**> links;
    };
    std::vector<Visit> path;
    const auto enter = [&](Node& node, Mark& mark) {
      mark = Mark::on_path;
      Visit& visit = path.emplace_back(Visit{&mark, {}});
      for (const Node*& link : node.all_of) visit.links.push_back(&link);
      for (const Node*& link : node.none_of) visit.links.push_back(&link);
      for (Choice& choice : node.choices) {
        for (const Node*& link : choice.options) visit.links.push_back(&link);
      }
    };
    for (Node* start : made_) {
      if (Mark& mark = marks.at(start).second; mark == Mark::new_node) enter(*start, mark);
      while (!path.empty()) {
        if (path.back().links.empty()) {
          *path.back().mark = Mark::done;
          path.pop_back();
          continue;
        }
        const Node*& link = *path.back().links.back();
        path.back().links.pop_back();
        const auto found = marks.find(link);
        if (found == marks.end()) continue;
        auto& [node, mark] = found->second;
        if (mark == Mark::on_path) link = document_.nothing();
        if (mark == Mark::new_node) enter(*node, mark);
      }
    }
  }

  Document& document_;
  References references_;
  std::map<const Value*, Node*> nodes_;
  std::vector<Node*> made_;
  std::vector<std::pair<const Value*, Node*>> unread_;
  const Value* schema_ = nullptr;  // the one being read
  Node* node_ = nullptr;
};

}  // namespace

const Node* read_keywords(const Value& json, Document& document) {
  return KeywordReader(json, document).read_all(json);
}

}  // namespace varve::schema

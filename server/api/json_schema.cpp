#include "server/api/json_schema.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "server/chat/json_text.h"

namespace varve::api {
namespace {

using grammar::kEnd;
using grammar::kLargestNumber;

// A higher maxLength or maxItems is taken as this.
constexpr int64_t kMaxCount = 32768;
// Each has its target compiled anew, and many can have the same one.
constexpr size_t kMaxReferencedBytes = 16 << 20;

// Keywords in none of these lists are annotations. One of the first settles a value by itself.
constexpr auto kDecisive =
    std::to_array<std::string_view>({"$ref", "const", "enum", "anyOf", "oneOf", "allOf"});
constexpr auto kByType = std::to_array<std::string_view>(
    {"type", "properties", "required", "additionalProperties", "items", "prefixItems", "minItems",
     "maxItems", "minLength", "maxLength", "minimum", "maximum", "exclusiveMinimum",
     "exclusiveMaximum"});
constexpr auto kUnsupported = std::to_array<std::string_view>(
    {"pattern", "patternProperties", "propertyNames", "minProperties", "maxProperties",
     "multipleOf", "uniqueItems", "contains", "not", "if", "dependencies", "dependentRequired",
     "dependentSchemas", "unevaluatedItems", "unevaluatedProperties", "$dynamicRef",
     "$recursiveRef"});
constexpr auto kTypes = std::to_array<std::string_view>(
    {"object", "array", "string", "number", "integer", "boolean", "null"});

bool among(const auto& names, std::string_view name) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

std::vector<std::string> types_of(const Field& schema) {
  const Field type = schema["type"];
  if (!type.present()) return {kTypes.begin(), kTypes.end()};
  std::vector<std::string> names;
  for (const Field& name : type.is_array() ? type.items() : std::vector{type}) {
    if (!among(kTypes, name.text())) name.expected("the name of a JSON type");
    if (!among(names, name.text())) names.push_back(name.text());
  }
  return names;
}

// Whether no value can match two of the branches, as far as their types show.
bool have_distinct_types(const std::vector<Field>& branches) {
  std::set<std::string> seen;
  return std::ranges::all_of(branches, [&](const Field& branch) {
    if (!branch.is_object() || !branch["type"].is_text()) return false;
    const std::string type = branch["type"].text();
    return seen.insert(type == "integer" ? "number" : type).second;
  });
}

std::optional<int64_t> read_most(const Field& limit) {
  const std::optional<int64_t> most = limit.integer(0);
  return most ? std::optional(std::min(*most, kMaxCount)) : std::nullopt;
}

int64_t read_least(const Field& limit) { return limit.integer(0, kMaxCount).value_or(0); }

}  // namespace

SchemaCompiler::SchemaCompiler(grammar::Builder& builder, grammar::JsonRules& json, Field root,
                               Unsupported unsupported)
    : builder_(builder), json_(json), root_(std::move(root)), unsupported_(unsupported) {}

grammar::State SchemaCompiler::rule(const Field& schema, std::string_view bare_ending) {
  const State entry = builder_.state();
  add_value(schema, {entry, kEnd, bare_ending});
  add_unwritten();
  return entry;
}

grammar::State SchemaCompiler::object_rule(const Field& schema) {
  const State entry = builder_.state();
  add_object(schema, entry, kEnd);
  add_unwritten();
  return entry;
}

void SchemaCompiler::add_unwritten() {
  while (!unwritten_.empty()) {
    const auto [next, path] = std::move(unwritten_.back());
    unwritten_.pop_back();
    add_value(next, path);
  }
}

grammar::State SchemaCompiler::inner_rule(const Field& schema) {
  if (!schema.present()) return json_.any_value();
  const State entry = builder_.state();
  add_value(schema, {entry, kEnd, ""});
  return entry;
}

void SchemaCompiler::add_value(const Field& schema, const Path& path) {
  if (builder_.full()) return;
  if (!schema.is_object()) {
    if (!schema.boolean().value_or(true)) return;
    if (path.bare_ending.empty()) {
      builder_.call(path.from, json_.any_value(), path.to);
    } else {
      builder_.until(path.from, path.bare_ending, path.to);
    }
    return;
  }
  std::string decisive;
  for (const auto& [key, value] : schema.members()) {
    if (decisive.empty() && among(kDecisive, key)) decisive = key;
  }
  check_keywords(schema, decisive);
  const Field keyword = schema[decisive];
  if (decisive.empty()) {
    for (const std::string& type : types_of(schema)) add_typed(schema, type, path);
  } else if (decisive == "$ref") {
    add_reference(keyword, path);
  } else if (decisive == "const" || decisive == "enum") {
    add_constants(schema, decisive == "enum" ? keyword.items() : std::vector{keyword}, path);
  } else {
    const std::vector<Field> branches = keyword.items();
    if (decisive == "allOf" && branches.size() > 1) refuse(keyword, " with several schemas");
    if (decisive == "oneOf" && !schema["discriminator"].present() &&
        !have_distinct_types(branches)) {
      refuse(keyword, " without distinct types or a discriminator; use anyOf");
    }
    for (const Field& branch : branches) add_value(branch, path);
  }
}

void SchemaCompiler::check_keywords(const Field& schema, std::string_view decisive) const {
  const bool constant = decisive == "const" || decisive == "enum";
  for (const auto& [key, value] : schema.members()) {
    if (among(kUnsupported, key)) {
      const bool idle = (key == "uniqueItems" && value.json_text() == "false") ||
                        (key == "propertyNames" && value.json_text() == R"({"type":"string"})");
      if (!idle) refuse(value, "");
    } else if (!decisive.empty() && key != decisive && !(constant && key == "type") &&
               (among(kDecisive, key) || among(kByType, key))) {
      refuse(value, fmt::format(" beside {}", decisive));
    }
  }
}

void SchemaCompiler::refuse(const Field& keyword, std::string_view why) const {
  if (unsupported_ == Unsupported::refuse) keyword.reject(fmt::format("is not supported{}", why));
}

void SchemaCompiler::add_reference(const Field& reference, const Path& path) {
  const auto [entry, is_new] =
      references_.try_emplace({reference.text(), std::string(path.bare_ending)});
  if (is_new) {
    entry->second = builder_.state();
    if (referenced_bytes_ > kMaxReferencedBytes)
      return reference.reject("is one reference too many");
    const Field target = resolve(reference);
    referenced_bytes_ += target.json_text().size();
    unwritten_.emplace_back(target, Path{entry->second, kEnd, path.bare_ending});
  }
  builder_.call(path.from, entry->second, path.to);
}

Field SchemaCompiler::resolve(const Field& reference) const {
  const std::string pointer = reference.text();
  Field target = root_;
  const bool local = pointer == "#" || pointer.starts_with("#/");
  for (size_t at = 1; local && at < pointer.size() && target.present();) {
    std::string key;
    for (++at; at < pointer.size() && pointer[at] != '/'; ++at) {
      key += pointer[at] != '~' ? pointer[at] : pointer[++at] == '1' ? '/' : '~';
    }
    size_t index = SIZE_MAX;
    std::from_chars(key.data(), key.data() + key.size(), index);
    target = target.is_array() ? target.item(index) : target[key];
  }
  if (!local || !target.present()) reference.reject("does not point into this schema");
  return target;
}

void SchemaCompiler::add_constants(const Field& schema, const std::vector<Field>& values,
                                   const Path& path) {
  const std::vector<std::string> types = types_of(schema);
  std::vector<std::string> spellings;
  for (const Field& value : values) {
    const std::string json = value.present() ? value.json_text() : "null";
    const std::string_view type = chat::json_type(json);
    const bool whole = type == "number" && json.find_first_of(".eE") == std::string::npos;
    if (!among(types, type) && !(whole && among(types, "integer"))) continue;
    const bool bare = !path.bare_ending.empty() && value.is_text();
    spellings.push_back((bare ? value.text() : json) + std::string(path.bare_ending));
  }
  builder_.one_of(path.from, std::move(spellings), path.to);
}

void SchemaCompiler::add_typed(const Field& schema, std::string_view type, const Path& path) {
  const State from = path.from;
  if (type == "string" && !path.bare_ending.empty()) {
    builder_.until(from, path.bare_ending, path.to);
    return;
  }
  const State to = builder_.state();
  builder_.literal(to, path.bare_ending, path.to);
  if (type == "null") builder_.literal(from, "null", to);
  if (type == "boolean") builder_.one_of(from, {"true", "false"}, to);
  if (type == "integer") json_.integer(from, read_range(schema, true), to);
  if (type == "number") json_.number(from, read_range(schema, false), to);
  if (type == "array") add_array(schema, from, to);
  if (type == "object") add_object(schema, from, to);
  if (type == "string") {
    json_.string(from, read_least(schema["minLength"]), read_most(schema["maxLength"]), to);
  }
}

grammar::NumberRange SchemaCompiler::read_range(const Field& schema, bool whole) const {
  // Upper bounds are read as the lower bounds of the negated number.
  const auto read_low = [&](const char* inclusive, const char* exclusive, double sign) {
    std::pair<int64_t, bool> low = {-kLargestNumber, false};
    for (const char* key : {inclusive, exclusive}) {
      const std::optional<double> given = schema[key].number(-HUGE_VAL, HUGE_VAL);
      if (!given) continue;
      const double bound = std::clamp<double>(sign * *given, -kLargestNumber, kLargestNumber + 1);
      const bool fractional = bound != std::ceil(bound);
      if (fractional && !whole) refuse(schema[key], " with a fraction");
      low =
          std::max(low, {static_cast<int64_t>(std::ceil(bound)), key == exclusive && !fractional});
    }
    return low;
  };
  const auto [low, without_low] = read_low("minimum", "exclusiveMinimum", 1);
  const auto [negated_high, without_high] = read_low("maximum", "exclusiveMaximum", -1);
  return {low, -negated_high, without_low, without_high};
}

void SchemaCompiler::add_array(const Field& schema, State from, State to) {
  const int64_t least = read_least(schema["minItems"]);
  const std::optional<int64_t> most = read_most(schema["maxItems"]);
  const Field tuple = schema["items"].is_array() ? schema["items"] : schema["prefixItems"];
  const std::vector<Field> items = tuple.items();
  if (items.empty()) return json_.array(from, inner_rule(schema["items"]), least, most, to);
  if (least > std::ssize(items)) refuse(schema["minItems"], " beyond the listed items");
  if (most && *most < std::ssize(items)) refuse(schema["maxItems"], " within the listed items");
  for (const Field& item : items) {
    from =
        builder_.call(json_.punctuation(from, &item == items.data() ? "[" : ","), inner_rule(item));
  }
  json_.close(from, "]", to);
}

std::vector<SchemaCompiler::Property> SchemaCompiler::properties(const Field& schema) {
  std::set<std::string> required;
  for (const Field& name : schema["required"].items()) required.insert(name.text());
  std::vector<Property> result;
  for (const auto& [name, property] : schema["properties"].members()) {
    result.push_back({name, property, required.erase(name) > 0});
  }
  for (const std::string& name : required) {
    result.push_back({name, schema["additionalProperties"], true});
  }
  return result;
}

void SchemaCompiler::add_object(const Field& schema, State from, State to) {
  const std::vector<Property> members = properties(schema);
  if (members.empty()) return json_.object(from, inner_rule(schema["additionalProperties"]), to);
  // Two lanes, for whether a member has been written; an optional one can be passed in either.
  State first = json_.punctuation(from, "{");
  State later = builder_.state();
  for (const Property& member : members) {
    if (builder_.full()) return;
    const State key = builder_.literal(first, "");
    builder_.skip(json_.punctuation(later, ","), key);
    const State value = json_.punctuation(key, chat::quote_json(member.name) + ":");
    const State next_first = builder_.state();
    const State next_later = builder_.call(value, inner_rule(member.schema));
    if (!member.required) {
      builder_.skip(first, next_first);
      builder_.skip(later, next_later);
    }
    first = next_first;
    later = next_later;
  }
  builder_.literal(first, "}", to);
  json_.close(later, "}", to);
}

}  // namespace varve::api

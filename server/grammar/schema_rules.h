// Compiles JSON Schemas (read by server/schema/) into the grammars to which the engine holds an
// answer or a tool call's arguments. Start here. A Builder (builder.h) owns the grammar while it
// grows; json_rules.h, numbers.h and members.h write the rules for JSON's syntax, for ranges of
// numbers, and for an object's members.
#pragma once

#include <map>

#include "server/grammar/json_rules.h"
#include "server/grammar/members.h"

namespace varve::grammar {

// Each function returns a rule. For a loose document none fails: a part that cannot be kept to, or
// that there is no budget left for, allows any value.
class SchemaRules {
 public:
  // `is_exact` is as for Members.
  SchemaRules(Builder& builder, JsonRules& json, schema::Document& document, bool is_exact = false);

  Result<State> value();
  // A call's arguments: a JSON object, or lines of <parameter=NAME> and </parameter> around values.
  State json_arguments();
  State xml_arguments();

 private:
  // In XML a string has no quotes or escapes, and the closing tag ends every kind of value.
  enum class Syntax { json, xml };
  using Key = std::pair<schema::Nodes, Syntax>;

  State rule_for(const schema::Nodes& nodes, Syntax syntax);
  Status write_rules();
  bool must_save() const;
  Status write_rule(const schema::Nodes& nodes, Syntax syntax, State from);
  void write_constants(const std::vector<const schema::Value*>& values, Syntax syntax, State from,
                       State to);
  Status write_case(const schema::Case& one, Syntax syntax, State from, State to);
  Status write_number(const schema::Case& one, State from, State to);
  void write_xml_string(schema::StringShape shape, State from, State to);
  Status write_array(const schema::Case& one, State from, State to);
  bool write_unique_items(const schema::ArrayShape& shape, MemberEnds ends);
  void write_items(const schema::ArrayShape& shape, MemberEnds ends);
  Status write_object(const schema::Case& one, State from, State to);
  Members members_of(const schema::ObjectShape& shape, Syntax syntax);
  MemberEnds brackets(State from, std::string_view open, std::string_view close, int64_t room,
                      State to);
  std::vector<schema::Case> object_cases();

  Builder& builder_;
  JsonRules& json_;
  schema::Document& document_;
  schema::CaseFinder finder_;
  bool is_exact_;
  std::map<Key, State> rules_;
  std::vector<const std::pair<const Key, State>*> listed_;  // in the order in which they came up
  size_t written_ = 0;
};

}  // namespace varve::grammar

#pragma once

#include <map>
#include <string>
#include <vector>

#include "server/api/json.h"
#include "server/grammar/json_rules.h"

namespace varve::api {

// Lays paths for the values that one JSON Schema allows, or for a part of them: an object gets its
// declared properties only, in their order. Problems are noted through the schema's Fields.
class SchemaCompiler {
 public:
  enum class Unsupported { refuse, ignore };

  struct Property {
    std::string name;
    Field schema;
    bool required = false;
  };

  SchemaCompiler(grammar::Builder& builder, grammar::JsonRules& json, Field root,
                 Unsupported unsupported);

  // With `bare_ending`, a string is written without quotes or escapes, and
  // that text ends every kind of value.
  grammar::State rule(const Field& schema, std::string_view bare_ending = "");
  // Takes `schema` as an object's, whatever else it says.
  grammar::State object_rule(const Field& schema);
  static std::vector<Property> properties(const Field& schema);

 private:
  using State = grammar::State;

  // Where a value's path runs.
  struct Path {
    State from;
    State to;
    std::string_view bare_ending;
  };

  void add_value(const Field& schema, const Path& path);
  void add_reference(const Field& reference, const Path& path);
  void add_constants(const Field& schema, const std::vector<Field>& values, const Path& path);
  void add_typed(const Field& schema, std::string_view type, const Path& path);
  void add_array(const Field& schema, State from, State to);
  void add_object(const Field& schema, State from, State to);
  void add_unwritten();
  State inner_rule(const Field& schema);
  grammar::NumberRange read_range(const Field& schema, bool whole) const;
  Field resolve(const Field& reference) const;
  void refuse(const Field& keyword, std::string_view why) const;
  void check_keywords(const Field& schema, std::string_view decisive) const;

  grammar::Builder& builder_;
  grammar::JsonRules& json_;
  Field root_;
  Unsupported unsupported_;
  std::map<std::pair<std::string, std::string>, State> references_;  // by target and bare ending
  size_t referenced_bytes_ = 0;
  std::vector<std::pair<Field, Path>> unwritten_;  // a list, as references nest without limit
};

}  // namespace varve::api

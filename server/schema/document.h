// What a JSON Schema means, for server/grammar/ to compile. Start here: a Document owns a schema as
// a graph of nodes, in which references are resolved, the drafts' differences are gone, and
// conditions are rewritten as choices. cases.h expands those choices, automaton.h and regex.h
// handle conditions on strings, and validate.h checks a value against a schema.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/status.h"
#include "server/schema/regex.h"
#include "server/schema/value.h"

namespace varve::schema {

struct Node;
// A value has to fit them all.
using Nodes = std::vector<const Node*>;

struct Bound {
  const Value* limit = nullptr;  // null: there is none
  bool is_exclusive = false;

  // `sign` is 1 for a lower bound, and -1 for an upper one.
  bool admits(double number, double sign) const {
    return limit == nullptr || sign * number > sign * limit->number ||
           (number == limit->number && !is_exclusive);
  }
  void narrow(Bound other, double sign) {
    if (other.limit != nullptr && admits(other.limit->number, sign)) *this = other;
  }
};

struct Count {
  static constexpr int64_t kUnlimited = INT32_MAX;

  int64_t least = 0;
  int64_t most = kUnlimited;

  bool has(size_t count) const { return least <= int64_t(count) && int64_t(count) <= most; }
  void narrow(Count other) { *this = {std::max(least, other.least), std::min(most, other.most)}; }
};

// A condition on a string.
struct TextRule {
  enum class Kind { pattern, key_pattern, format, constants };

  Kind kind = Kind::pattern;
  const Value* source = nullptr;  // the keyword, or a member of patternProperties
  bool is_negated = false;

  auto operator<=>(const TextRule&) const = default;
};

struct Choice {
  Nodes options;
  bool is_exclusive = false;  // oneOf
};

// A keyword that is invalid, or that no grammar can keep to.
struct Problem {
  const Value* keyword = nullptr;
  std::string_view why;
};

// As in JSON Schema, a condition on one kind of value says nothing about the other kinds.
struct Node {
  Kinds kinds = kAnyKind;
  const Value* enumeration = nullptr;             // the keyword enum or const
  std::map<std::string, const Value*> constants;  // by identity()

  Bound low;
  Bound high;
  const Value* multiple_of = nullptr;

  Count length;
  std::vector<TextRule> text_rules;

  Count item_count;
  Nodes first_items;
  const Node* other_items = nullptr;
  const Value* unique_items = nullptr;

  Count member_count;
  const Value* min_properties = nullptr;
  std::vector<std::string_view> declared;  // the names in the keyword properties, in their order
  std::map<std::string_view, const Node*> properties;
  std::vector<std::pair<TextRule, const Node*>> pattern_properties;
  const Node* other_properties = nullptr;
  const Node* property_names = nullptr;
  std::set<std::string_view> required;

  Nodes all_of;
  Nodes none_of;
  std::vector<Choice> choices;

  Problem problem;
};

// A few bytes of schema can stand for exponentially many cases, so all work that is not linear in
// the text is paid for. This is the most that the schemas of one request get.
inline constexpr Budget::Cost kMostCost{10'000'000, 64 << 20};

// What to do where a schema cannot be kept to exactly.
enum class Mode {
  strict,  // for an answer: allow less, or refuse the schema
  loose,   // for a tool, which checks its own arguments: allow more
};

class Document {
 public:
  // Never fails: what is wrong with a part of the schema is that node's `problem`. If the budget
  // runs out, the rest of the schema is not read, and allows anything.
  Document(Value json, Mode mode, Budget& budget);
  Document(const Document&) = delete;
  Document& operator=(const Document&) = delete;

  const Node* root() const { return root_; }
  const Node* anything() const { return &nodes_[0]; }
  const Node* nothing() const { return &nodes_[1]; }
  bool is_loose() const { return mode_ == Mode::loose; }
  Reading reading() const { return is_loose() ? Reading::wide : Reading::narrow; }
  Budget& budget() { return budget_; }

  // It lives as long as the document.
  Node* add(Node node = {});
  // The strings that keep to `rule`. It is compiled once.
  const Result<Automaton>& automaton(TextRule rule, Reading reading);
  // "'properties.id.pattern' " + why
  Error error_at(const Value& keyword, std::string_view why) const;

 private:
  Result<Automaton> compile(TextRule rule, Reading reading);

  Value json_;
  Mode mode_;
  Budget& budget_;
  std::deque<Node> nodes_;
  const Node* root_ = nullptr;
  std::map<std::pair<std::string, Reading>, Result<Automaton>> automata_;
};

}  // namespace varve::schema

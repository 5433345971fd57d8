// The values that a template computes with. They behave as Python's do in jinja2's immutable
// sandbox: only a namespace can change.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "server/jinja/text.h"

namespace varve::jinja {

enum class Kind : uint8_t {
  undefined,
  none,
  boolean,
  integer,
  real,
  huge_integer,  // beyond 64 bits; it is kept as its digits, and can only be printed
  string,
  list,
  tuple,
  range,
  view,       // what a dict's items(), keys() and values() give
  generator,  // what map, select and the like give: it is always true, and can be read once
  dict,
  name_space,
  object,
};

class Dict;
class List;
class Object;

class Value {
 public:
  Value() = default;
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool value) { return {Kind::boolean, value ? 1 : 0}; }
  static Value integer(int64_t value) { return {Kind::integer, value}; }
  static Value real(double value);
  static Value string(Budget& budget, std::string_view bytes, Origin origin = Origin::request);
  Value(Text text, Kind kind = Kind::string);
  Value(List list, Kind kind = Kind::list);
  Value(Dict dict, Kind kind = Kind::dict);
  Value(std::shared_ptr<Object> object) : kind_(Kind::object), shared_(std::move(object)) {}

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_integer() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_number() const { return is_integer() || is(Kind::real); }
  // Whether it has a List, and whether that can be indexed.
  bool has_items() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_sequence() const { return kind_ >= Kind::list && kind_ <= Kind::range; }
  std::string_view type_name() const;

  // Each fails for a value of another kind.
  int64_t as_integer() const;
  double as_real() const;
  const Text& text() const;
  std::string_view bytes() const { return text().bytes(); }
  const List& list() const;
  const Dict& dict() const;  // also a namespace's
  Dict& name_space() const;
  Object& object() const;

  // A string that has been through the filter `safe`. Adding another to it escapes that for HTML.
  bool is_safe() const { return is(Kind::string) && number_ != 0; }
  Value as_safe(bool safe = true) const;
  // The text of a string that nothing else refers to, which may therefore grow; else null.
  Text* unshared_text() const;

  bool is_true() const;
  // How deep lists and dicts nest in it.
  int nesting() const;

 private:
  Value(Kind kind, int64_t number) : kind_(kind), number_(number) {}
  [[noreturn]] void is_not(std::string_view expected) const;

  Kind kind_ = Kind::undefined;
  int64_t number_ = 0;  // a real's bits; for a string, whether it is safe
  std::shared_ptr<void> shared_;
};

class List {
 public:
  explicit List(Budget& budget) : memory_(budget) {}

  List& add(Value item);
  std::span<const Value> items() const { return items_; }
  int nesting() const { return nesting_; }

  mutable bool was_read = false;  // of a generator

 private:
  Reservation memory_;
  std::vector<Value> items_;
  int nesting_ = 1;
};

// Keeps the order in which keys were added.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  explicit Dict(Budget& budget) : memory_(budget) {}

  Dict& set(Value key, Value value);
  Dict& set(std::string_view key, Value value);
  // Null if there is none.
  const Value* find(const Value& key) const;
  const Value* find(std::string_view key) const;
  std::span<const Entry> entries() const { return entries_; }
  int nesting() const { return nesting_; }

 private:
  Reservation memory_;
  std::vector<Entry> entries_;
  std::map<std::string_view, size_t> index_;  // of the keys that are strings, once there are many
  int nesting_ = 1;
};

// A call's arguments.
struct Arguments {
  struct Named {
    Value name;
    Value value;
  };

  // Matches them to parameters. Absent ones are null, which the first `required` must not be.
  template <size_t kCount>
  std::array<const Value*, kCount> bind(const std::string_view (&names)[kCount],
                                        size_t required = 0) const {
    std::array<const Value*, kCount> bound{};
    bind(names, bound, required);
    return bound;
  }
  void bind(std::span<const std::string_view> names, std::span<const Value*> bound,
            size_t required) const;
  void expect_none() const { bind({}, {}, 0); }

  Budget& budget;
  std::vector<Value> positional;
  std::vector<Named> named;
};

// A function, a method, a macro, or a loop's `loop`.
class Object {
 public:
  virtual ~Object() = default;

  virtual Value call(const Arguments& arguments) = 0;
  virtual Value attribute(std::string_view /*name*/) { return {}; }
};

// Fails unless a namespace may hold the value, which is if it holds no namespace and no object.
// So values form no cycles, and a macro or a loop never outlives the scope that it refers to.
Value storable(Value value);

bool equal(const Value& left, const Value& right, Budget& budget);
bool less(const Value& left, const Value& right, Budget& budget);
int64_t length(const Value& value, Budget& budget);
// What a loop over the value gets, as a value that has_items().
Value iterate(const Value& value, Budget& budget);
// A dict's (key, value) tuples.
List pairs_of(const Dict& dict, Budget& budget);

}  // namespace varve::jinja

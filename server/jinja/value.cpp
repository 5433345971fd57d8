#include "server/jinja/value.h"

#include <algorithm>
#include <bit>

#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

// Comparing, printing and freeing a value recurse.
constexpr int kMaxDataNesting = 100;
// Namespaces and objects count as deeper than any data, so a value's nesting shows if it holds one.
constexpr int kObjectNesting = kMaxDataNesting + 1;
constexpr int kMaxNestingAroundObjects = 16;
constexpr size_t kIndexedFrom = 16;

int nesting_around(const Value& item) {
  const int nesting = item.nesting() + 1;
  if (nesting == kObjectNesting || nesting > kObjectNesting + kMaxNestingAroundObjects) {
    unsupported(fmt::format("a value that nests more than {} deep", kMaxDataNesting));
  }
  return nesting;
}

bool equal_dicts(const Dict& left, const Dict& right, Budget& budget) {
  return left.entries().size() == right.entries().size() &&
         std::ranges::all_of(left.entries(), [&](const Dict::Entry& entry) {
           const Value* other = right.find(entry.key);
           return other != nullptr && equal(entry.value, *other, budget);
         });
}

}  // namespace

Value Value::real(double value) { return {Kind::real, std::bit_cast<int64_t>(value)}; }

Value Value::string(Budget& budget, std::string_view bytes, Origin origin) {
  return std::move(Text(budget).append(bytes, origin));
}

Value::Value(Text text, Kind kind)
    : kind_(kind), shared_(std::make_shared<Text>(std::move(text))) {}
Value::Value(List list, Kind kind)
    : kind_(kind), shared_(std::make_shared<List>(std::move(list))) {}
Value::Value(Dict dict, Kind kind)
    : kind_(kind), shared_(std::make_shared<Dict>(std::move(dict))) {}

std::string_view Value::type_name() const {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"an undefined value", "none", "a boolean", "an integer", "a float", "a huge integer",
       "a string", "a list", "a tuple", "a range", "a view of a dict", "a generator", "a dict",
       "a namespace", "a function"});
  return kNames[static_cast<size_t>(kind_)];
}

void Value::is_not(std::string_view expected) const {
  if (is(Kind::huge_integer)) unsupported("computing with an integer of more than 64 bits");
  fail("{} is needed, not {}", expected, type_name());
}

int64_t Value::as_integer() const {
  if (!is_integer()) is_not("an integer");
  return number_;
}

double Value::as_real() const {
  if (!is_number()) is_not("a number");
  return is(Kind::real) ? std::bit_cast<double>(number_) : static_cast<double>(number_);
}

const Text& Value::text() const {
  if (!is(Kind::string) && !is(Kind::huge_integer)) is_not("a string");
  return *static_cast<const Text*>(shared_.get());
}

const List& Value::list() const {
  if (!has_items()) is_not("a list");
  return *static_cast<const List*>(shared_.get());
}

const Dict& Value::dict() const {
  if (!is(Kind::dict) && !is(Kind::name_space)) is_not("a dict");
  return *static_cast<const Dict*>(shared_.get());
}

Dict& Value::name_space() const {
  if (!is(Kind::name_space)) is_not("a namespace");
  return *static_cast<Dict*>(shared_.get());
}

Object& Value::object() const {
  if (!is(Kind::object)) is_not("a function");
  return *static_cast<Object*>(shared_.get());
}

Value Value::as_safe(bool safe) const {
  Value copy = *this;
  copy.number_ = safe ? 1 : 0;
  return copy;
}

Text* Value::unshared_text() const {
  return is(Kind::string) && shared_.use_count() == 1 ? static_cast<Text*>(shared_.get()) : nullptr;
}

bool Value::is_true() const {
  if (is_number()) return as_real() != 0;
  if (is(Kind::string)) return !bytes().empty();
  if (is_sequence() || is(Kind::view)) return !list().items().empty();
  if (is(Kind::dict)) return !dict().entries().empty();
  return !is(Kind::undefined) && !is(Kind::none);
}

int Value::nesting() const {
  if (has_items()) return list().nesting();
  if (is(Kind::dict)) return dict().nesting();
  return is(Kind::name_space) || is(Kind::object) ? kObjectNesting : 0;
}

Value storable(Value value) {
  if (value.nesting() >= kMaxDataNesting) {
    unsupported("keeping a namespace, a macro or a loop in a namespace");
  }
  return value;
}

List& List::add(Value item) {
  nesting_ = std::max(nesting_, nesting_around(item));
  memory_.grow(sizeof(Value));
  items_.push_back(std::move(item));
  return *this;
}

Dict& Dict::set(Value key, Value value) {
  nesting_ = std::max({nesting_, nesting_around(key), nesting_around(value)});
  if (const Value* old = find(key)) {
    *const_cast<Value*>(old) = std::move(value);
    return *this;
  }
  memory_.grow(2 * sizeof(Entry));  // and its place in the index
  entries_.push_back({std::move(key), std::move(value)});
  if (entries_.size() < kIndexedFrom) return *this;
  for (size_t i = entries_.size() == kIndexedFrom ? 0 : entries_.size() - 1; i < entries_.size();
       ++i) {
    if (entries_[i].key.is(Kind::string)) index_.emplace(entries_[i].key.bytes(), i);
  }
  return *this;
}

Dict& Dict::set(std::string_view key, Value value) {
  return set(Value::string(memory_.budget(), key), std::move(value));
}

const Value* Dict::find(const Value& key) const {
  if (key.is(Kind::string)) return find(key.bytes());
  if (key.is(Kind::list) || key.is(Kind::dict)) fail("{} cannot be a key", key.type_name());
  for (const Entry& entry : entries_) {
    if (equal(entry.key, key, memory_.budget())) return &entry.value;
  }
  return nullptr;
}

const Value* Dict::find(std::string_view key) const {
  memory_.budget().spend_on_bytes(key.size());
  if (entries_.size() >= kIndexedFrom) {
    const auto found = index_.find(key);
    return found == index_.end() ? nullptr : &entries_[found->second].value;
  }
  for (const Entry& entry : entries_) {
    if (entry.key.is(Kind::string) && entry.key.bytes() == key) return &entry.value;
  }
  return nullptr;
}

void Arguments::bind(std::span<const std::string_view> names, std::span<const Value*> bound,
                     size_t required) const {
  budget.spend(names.size() * (1 + named.size()));
  if (positional.size() > names.size()) {
    fail("there are {} arguments for {} parameters", positional.size(), names.size());
  }
  for (size_t i = 0; i < positional.size(); ++i) bound[i] = &positional[i];
  for (const auto& [name, value] : named) {
    const size_t i = std::ranges::find(names, name.bytes()) - names.begin();
    if (i == names.size() || bound[i] != nullptr) {
      fail("the argument '{:.100}' is unknown or given twice", name.bytes());
    }
    bound[i] = &value;
  }
  for (size_t i = 0; i < required; ++i) {
    if (bound[i] == nullptr) fail("the argument '{}' is missing", names[i]);
  }
}

bool equal(const Value& left, const Value& right, Budget& budget) {
  budget.spend();
  if (left.is_integer() && right.is_integer()) return left.as_integer() == right.as_integer();
  if (left.is_number() && right.is_number()) return left.as_real() == right.as_real();
  if (left.kind() != right.kind()) return false;
  if (left.is(Kind::undefined) || left.is(Kind::none)) return true;
  if (left.is(Kind::string) || left.is(Kind::huge_integer)) {
    budget.spend_on_bytes(std::min(left.bytes().size(), right.bytes().size()));
    return left.bytes() == right.bytes();
  }
  if (left.is(Kind::dict)) return equal_dicts(left.dict(), right.dict(), budget);
  if (!left.is_sequence()) unsupported(fmt::format("comparing {}", left.type_name()));
  return std::ranges::equal(left.list().items(), right.list().items(),
                            [&](const Value& a, const Value& b) { return equal(a, b, budget); });
}

bool less(const Value& left, const Value& right, Budget& budget) {
  budget.spend();
  if (left.is_integer() && right.is_integer()) return left.as_integer() < right.as_integer();
  if (left.is(Kind::string) && right.is(Kind::string)) {
    budget.spend_on_bytes(std::min(left.bytes().size(), right.bytes().size()));
    return left.bytes() < right.bytes();  // UTF-8 sorts as its code points do
  }
  if (!left.is_sequence() || left.kind() != right.kind()) return left.as_real() < right.as_real();
  const auto first = left.list().items();
  const auto second = right.list().items();
  const auto [a, b] = std::ranges::mismatch(
      first, second, [&](const Value& x, const Value& y) { return equal(x, y, budget); });
  return b != second.end() && (a == first.end() || less(*a, *b, budget));
}

int64_t length(const Value& value, Budget& budget) {
  if (value.is(Kind::undefined)) return 0;
  if (value.is(Kind::dict)) return std::ssize(value.dict().entries());
  if (value.is_sequence() || value.is(Kind::view)) return std::ssize(value.list().items());
  if (!value.is(Kind::string)) fail("{} has no length", value.type_name());
  budget.spend_on_bytes(value.bytes().size());
  return count_characters(value.bytes());
}

Value iterate(const Value& value, Budget& budget) {
  // A generator is computed at once, so it is not known how far an earlier reader got.
  if (value.is(Kind::generator) && std::exchange(value.list().was_read, true)) {
    unsupported("reading the result of map, select or the like twice");
  }
  if (value.has_items()) return value;
  List items(budget);
  if (value.is(Kind::dict)) {
    for (const Dict::Entry& entry : value.dict().entries()) items.add(entry.key);
  } else if (value.is(Kind::string)) {
    for (std::string_view rest = value.bytes(); !rest.empty();) {
      items.add(substring(value, take_character(rest).bytes, budget).as_safe(false));
    }
  } else if (!value.is(Kind::undefined)) {
    fail("{} cannot be looped over", value.type_name());
  }
  return items;
}

List pairs_of(const Dict& dict, Budget& budget) {
  List pairs(budget);
  for (const auto& [key, value] : dict.entries()) {
    pairs.add({std::move(List(budget).add(key).add(value)), Kind::tuple});
  }
  return pairs;
}

}  // namespace varve::jinja

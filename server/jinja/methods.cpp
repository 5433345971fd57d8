// The methods of strings, lists and dicts.

#include <algorithm>

#include "server/jinja/builtins.h"
#include "server/jinja/printing.h"
#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

int64_t limit_of(const Value* limit) { return limit != nullptr ? limit->as_integer() : -1; }

template <Ends kEnds>
Value strip_method(const Value& self, const Arguments& arguments) {
  return strip(self, kEnds, arguments.bind({"chars"})[0], arguments.budget);
}

template <Ends kFrom>
Value split_method(const Value& self, const Arguments& arguments) {
  const auto [separator, limit] = arguments.bind({"sep", "maxsplit"});
  return split(self, separator, limit_of(limit), kFrom, arguments.budget);
}

template <Case kWanted>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return change_case(self, kWanted, arguments.budget);
}

template <Ends kEnd>
bool has_affix(const Value& self, const Value& affix, Budget& budget) {
  budget.spend_on_bytes(affix.bytes().size());
  return kEnd == Ends::left ? self.bytes().starts_with(affix.bytes())
                            : self.bytes().ends_with(affix.bytes());
}

template <Ends kEnd>
Value has_any_affix(const Value& self, const Arguments& arguments) {
  const Value& given = *arguments.bind({"affix"}, 1)[0];
  return Value::boolean(std::ranges::any_of(
      given.is(Kind::tuple) ? given.list().items() : std::span(&given, 1),
      [&](const Value& affix) { return has_affix<kEnd>(self, affix, arguments.budget); }));
}

template <Ends kEnd>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const Value& affix = *arguments.bind({"affix"}, 1)[0];
  if (!has_affix<kEnd>(self, affix, arguments.budget)) return self;
  const size_t size = affix.bytes().size();
  return substring(self,
                   self.bytes().substr(kEnd == Ends::left ? size : 0, self.bytes().size() - size),
                   arguments.budget);
}

template <auto kFind>
Value find_position(const Value& self, const Arguments& arguments) {
  const size_t at = kFind(self.bytes(), arguments.bind({"sub"}, 1)[0]->bytes(), arguments.budget);
  arguments.budget.spend_on_bytes(self.bytes().size());
  return Value::integer(
      at == std::string_view::npos ? -1 : count_characters(self.bytes().substr(0, at)));
}

Value count_parts(const Value& self, const Arguments& arguments) {
  const Value* part = arguments.bind({"sub"}, 1)[0];
  if (part->bytes().empty()) return Value::integer(length(self, arguments.budget) + 1);
  const Value rest = split(self, part, -1, Ends::left, arguments.budget);
  return Value::integer(length(rest, arguments.budget) - 1);
}

Value replace_method(const Value& self, const Arguments& arguments) {
  const auto [old, with, limit] = arguments.bind({"old", "new", "count"}, 2);
  return replace(self, *old, *with, limit_of(limit), arguments.budget);
}

Value join_method(const Value& self, const Arguments& arguments) {
  const Value all = iterate(*arguments.bind({"iterable"}, 1)[0], arguments.budget);
  Text joined(arguments.budget);
  for (const Value& item : all.list().items()) {
    if (&item != all.list().items().data()) joined.append(self.text());
    joined.append(item.text());
  }
  return joined;
}

Value split_lines_method(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return split_lines(self, arguments.budget);
}

constexpr auto kStringMethods = std::to_array<NamedBuiltin>({
    {"capitalize", case_method<Case::capitalized>},
    {"count", count_parts},
    {"endswith", has_any_affix<Ends::right>},
    {"find", find_position<find>},
    {"format", brace_format},
    {"join", join_method},
    {"lower", case_method<Case::lower>},
    {"lstrip", strip_method<Ends::left>},
    {"removeprefix", remove_affix<Ends::left>},
    {"removesuffix", remove_affix<Ends::right>},
    {"replace", replace_method},
    {"rfind", find_position<find_last>},
    {"rsplit", split_method<Ends::right>},
    {"rstrip", strip_method<Ends::right>},
    {"split", split_method<Ends::left>},
    {"splitlines", split_lines_method},
    {"startswith", has_any_affix<Ends::left>},
    {"strip", strip_method<Ends::both>},
    {"title", case_method<Case::title_method>},
    {"upper", case_method<Case::upper>},
});

Value count_items(const Value& self, const Arguments& arguments) {
  const Value& wanted = *arguments.bind({"value"}, 1)[0];
  return Value::integer(std::ranges::count_if(self.list().items(), [&](const Value& item) {
    return equal(item, wanted, arguments.budget);
  }));
}

Value index_of_item(const Value& self, const Arguments& arguments) {
  const Value& wanted = *arguments.bind({"value"}, 1)[0];
  const std::span<const Value> items = self.list().items();
  const auto found = std::ranges::find_if(
      items, [&](const Value& item) { return equal(item, wanted, arguments.budget); });
  if (found == items.end()) fail("the list has no such item");
  return Value::integer(found - items.begin());
}

Value itself(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return self;
}

constexpr auto kListMethods = std::to_array<NamedBuiltin>(
    {{"copy", itself}, {"count", count_items}, {"index", index_of_item}});

Value get_or_default(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({"key", "default"}, 1);
  const Value* found = self.dict().find(*key);
  return found != nullptr ? *found : fallback != nullptr ? *fallback : Value::none();
}

Value view_pairs(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return {pairs_of(self.dict(), arguments.budget), Kind::view};
}

template <Value Dict::Entry::* kPart>
Value view_parts(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  List parts(arguments.budget);
  for (const Dict::Entry& entry : self.dict().entries()) parts.add(entry.*kPart);
  return {std::move(parts), Kind::view};
}

constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {"copy", itself},
    {"get", get_or_default},
    {"items", view_pairs},
    {"keys", view_parts<&Dict::Entry::key>},
    {"values", view_parts<&Dict::Entry::value>},
});

// These count as defined, but cannot be called.
constexpr auto kOtherStringMethods = std::to_array<std::string_view>(
    {"casefold",    "center",  "encode",     "expandtabs", "format_map",   "index",     "isalnum",
     "isalpha",     "isascii", "isdecimal",  "isdigit",    "isidentifier", "islower",   "isnumeric",
     "isprintable", "isspace", "istitle",    "isupper",    "ljust",        "maketrans", "partition",
     "rindex",      "rjust",   "rpartition", "swapcase",   "translate",    "zfill"});
// These hide items of the same name.
constexpr auto kChangingDictMethods =
    std::to_array<std::string_view>({"clear", "pop", "popitem", "setdefault", "update"});

bool is_among(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

}  // namespace

std::optional<Value> find_method(const Value& value, std::string_view name) {
  Builtin method = nullptr;
  if (value.is(Kind::dict)) {
    if (is_among(kChangingDictMethods, name)) return Value();
    method = find_builtin(kDictMethods, name);
  } else if (value.is_sequence()) {
    method = find_builtin(kListMethods, name);
  } else if (value.is(Kind::string)) {
    method = find_builtin(kStringMethods, name);
    // A safe string's methods escape their arguments.
    if (is_among(kOtherStringMethods, name) || (method != nullptr && value.is_safe())) {
      return make_function([what = fmt::format("the method '{}' of this string", name)](
                               const Arguments& /*arguments*/) -> Value { unsupported(what); });
    }
  }
  if (method == nullptr) return std::nullopt;
  // Or a list could be nested ever deeper by way of its methods.
  return make_function(std::bind_front(method, value.is(Kind::string) ? value : storable(value)));
}

}  // namespace varve::jinja

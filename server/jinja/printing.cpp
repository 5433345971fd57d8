#include "server/jinja/printing.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "server/jinja/strings.h"

namespace varve::jinja {
namespace {

void print_string_literal(const Text& text, Text& out) {
  const auto has = [&](char quote) { return text.bytes().find(quote) != std::string_view::npos; };
  const std::string_view quote = has('\'') && !has('"') ? "\"" : "'";
  out.append(quote);
  for (std::string_view rest = text.bytes(); !rest.empty();) {
    const auto [code, bytes] = take_character(rest);
    if (bytes == quote || code == '\\') {
      out.append("\\").append(bytes);
    } else if (code == '\n' || code == '\r' || code == '\t') {
      out.append(code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t");
    } else if (is_printable(code)) {
      out.append(text, bytes);
    } else {
      out.append(code <= 0xFF     ? fmt::format("\\x{:02x}", code)
                 : code <= 0xFFFF ? fmt::format("\\u{:04x}", code)
                                  : fmt::format("\\U{:08x}", code));
    }
  }
  out.append(quote);
}

void print_literal(const Value& value, Text& out) {
  if (value.is_safe()) {
    print_string_literal(value.text(), out.append("Markup("));
    out.append(")");
  } else if (value.is(Kind::string)) {
    print_string_literal(value.text(), out);
  } else if (value.is(Kind::undefined)) {
    out.append("Undefined");
  } else {
    print(value, out);
  }
}

void print_items(const Value& value, Text& out) {
  const bool is_list = value.is(Kind::list);
  const std::span<const Value> items = value.list().items();
  out.append(is_list ? "[" : "(");
  for (const Value& item : items) print_literal(item, out.append(&item == &items[0] ? "" : ", "));
  out.append(is_list ? "]" : items.size() == 1 ? ",)" : ")");
}

void print_entries(std::span<const Dict::Entry> entries, Text& out) {
  out.append("{");
  for (const Dict::Entry& entry : entries) {
    print_literal(entry.key, out.append(&entry == &entries[0] ? "" : ", "));
    print_literal(entry.value, out.append(": "));
  }
  out.append("}");
}

const Value& format_field(std::string_view name, size_t& next, const Arguments& arguments) {
  if (name.find_first_of("!:.[{") != std::string_view::npos) {
    unsupported(fmt::format("the format {{{:.100}}}", name));
  }
  size_t index = name.empty() ? next++ : SIZE_MAX;
  std::from_chars(name.data(), name.data() + name.size(), index);
  if (index < arguments.positional.size()) return arguments.positional[index];
  arguments.budget.spend(arguments.named.size());
  for (const Arguments::Named& argument : arguments.named) {
    if (argument.name.bytes() == name) return argument.value;
  }
  fail("there is no argument for {{{:.100}}}", name);
}

}  // namespace

void print(const Value& value, Text& out) {
  switch (value.kind()) {
    case Kind::undefined:
      break;
    case Kind::none:
      out.append("None");
      break;
    case Kind::boolean:
      out.append(value.is_true() ? "True" : "False");
      break;
    case Kind::integer:
      out.append(std::to_string(value.as_integer()));
      break;
    case Kind::real:
      out.append(spell_real(value.as_real()));
      break;
    case Kind::huge_integer:
    case Kind::string:
      out.append(value.text());
      break;
    case Kind::list:
    case Kind::tuple:
      print_items(value, out);
      break;
    case Kind::dict:
      print_entries(value.dict().entries(), out);
      break;
    default:
      unsupported(fmt::format("printing {}", value.type_name()));
  }
}

Value to_string(const Value& value, Budget& budget) {
  if (value.is(Kind::string)) return value;
  Text text(budget);
  print(value, text);
  return text;
}

std::string spell_real(double value) {
  std::string digits = fmt::format("{}", value);
  if (digits == "-nan") return "nan";
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

Value percent_format(const Value& format, std::span<const Value> values, Budget& budget) {
  if (format.is_safe()) unsupported("formatting a string that is marked safe");
  Text out(budget);
  std::string_view rest = format.bytes();
  for (size_t at = 0; (at = rest.find('%')) != std::string_view::npos; rest.remove_prefix(at + 2)) {
    out.append(format.text(), rest.substr(0, at));
    const std::string_view field = rest.substr(at, 2);
    if (field == "%%") {
      out.append(format.text(), rest.substr(at, 1));
      continue;
    }
    if (field != "%s" && field != "%d") unsupported(fmt::format("the format {}", field));
    if (values.empty()) fail("there is no argument for {}", field);
    print(field == "%d" ? Value::integer(values[0].as_integer()) : values[0], out);
    values = values.subspan(1);
  }
  if (!values.empty()) fail("the format has fewer fields than arguments");
  return std::move(out.append(format.text(), rest));
}

Value brace_format(const Value& format, const Arguments& arguments) {
  Text out(arguments.budget);
  std::string_view rest = format.bytes();
  arguments.budget.spend_on_characters(rest.size());
  size_t next = 0;
  for (size_t at = 0; (at = rest.find_first_of("{}")) != std::string_view::npos;) {
    const bool doubled = at + 1 < rest.size() && rest[at + 1] == rest[at];
    const size_t end = doubled ? at + 1 : rest.find('}', at);
    if (end == at || end == std::string_view::npos) fail("a brace in the format has no partner");
    out.append(format.text(), rest.substr(0, doubled ? end : at));
    if (!doubled) print(format_field(rest.substr(at + 1, end - at - 1), next, arguments), out);
    rest.remove_prefix(end + 1);
  }
  return std::move(out.append(format.text(), rest));
}

}  // namespace varve::jinja

#pragma once

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "engine/protocol/schema.h"
#include "engine/seam/time.h"

namespace varve::wire {

// As a JSON string. Control characters but line ends, and broken UTF-8, are spelled as in the log.
std::string json_string(std::string_view text);

// Writes whatever has a Schema. It appends text directly, since it runs for every step.
struct JsonWriter {
  bool with_messages = true;
  std::string out;

  void put(bool value) { out += value ? "true" : "false"; }
  void put(Duration value) { put(value.count()); }
  void put(Instant value) { put(value.time_since_epoch()); }
  void put(const std::string& text) { out += json_string(text); }

  void put(const std::map<std::string, std::string>& facts) {
    out += '{';
    for (const auto& [name, value] : facts) {
      element(name);
      out.append(1, ':').append(json_string(value));
    }
    out += '}';
  }

  template <class T>
  void put(const std::optional<T>& value) {
    if (value) return put(*value);
    out += "null";
  }

  template <class First, class Second>
  void put(const std::pair<First, Second>& pair) {
    out += '[';
    element(pair.first);
    element(pair.second);
    out += ']';
  }

  template <class... Kinds>
  void put(const std::variant<Kinds...>& value) {
    out += '{';
    std::visit([&]<class Kind>(const Kind& body) { member(Schema<Kind>::kName, body); }, value);
    out += '}';
  }

  template <class T>
  void put(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      std::array<char, 24> digits{};
      out.append(digits.data(), std::to_chars(digits.data(), &digits.back(), value).ptr);
    } else if constexpr (std::is_floating_point_v<T>) {
      out += std::isfinite(value) ? fmt::format("{}", static_cast<double>(value)) : "null";
    } else if constexpr (std::is_enum_v<T>) {
      const auto* named = std::ranges::find(Schema<T>::kValues, value, &NamedValue<T>::value);
      out.append(1, '"').append(named == Schema<T>::kValues.end() ? "" : named->name) += '"';
    } else if constexpr (std::ranges::range<T>) {
      out += '[';
      for (const auto& item : value) element(item);
      out += ']';
    } else if constexpr (Schema<T>::kName == kRow) {
      out += '[';
      Schema<T>::for_each_field(
          value, [&](std::string_view /*name*/, const auto& field) { element(field); });
      out += ']';
    } else {
      out += '{';
      Schema<T>::for_each_field(
          value, [&](std::string_view name, const auto& field) { member(name, field); });
      out += '}';
    }
  }

  void element(const auto& value) {
    separate();
    put(value);
  }

  void member(std::string_view name, const auto& value) {
    if (!with_messages && name == "message") return;
    separate();
    out.append(1, '"').append(name).append("\":");
    put(value);
  }

  void separate() {
    if (out.back() != '{' && out.back() != '[') out += ',';
  }
};

// A line of a recording: json_line("time_ns", time, "event", event).
inline void put_members(JsonWriter& /*writer*/) {}
void put_members(JsonWriter& writer, std::string_view name, const auto& value,
                 const auto&... more) {
  writer.member(name, value);
  put_members(writer, more...);
}
std::string json_line(const auto&... names_and_values) {
  JsonWriter writer{.out = "{"};
  put_members(writer, names_and_values...);
  writer.out += "}\n";
  return std::move(writer.out);
}

// As JSON without messages, so that two builds that word things differently agree.
std::string gist_of(const auto& value) {
  JsonWriter writer{.with_messages = false};
  writer.put(value);
  return std::move(writer.out);
}

}  // namespace varve::wire

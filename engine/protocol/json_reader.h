// Reads what JsonWriter wrote: the lines of a recording, into whatever has a Schema.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "engine/protocol/field.h"
#include "engine/protocol/schema.h"
#include "engine/seam/time.h"

namespace varve::wire {

class JsonReader {
 public:
  // Passes one line, which holds an object, to `use`.
  static Status read_line(std::string_view line, const std::function<Status(const Field&)>& use) {
    constexpr size_t kMaxLineBytes = 8 << 20;
    if (line.size() > kMaxLineBytes) return Error{ErrorCode::invalid_input, "it is too long"};
    JsonDocument json(line, kJsonInFiles);
    if (json.root().is_object()) return use(json.root());
    return Error{ErrorCode::invalid_input, "it is cut short, or is not JSON"};
  }

  template <class T>
  static Status read(const Field& json, T& value) {
    get(json.required(), value);
    return json.problem();
  }

 private:
  template <class T>
  static T value_of(const Field& json) {
    T value{};
    get(json, value);
    return value;
  }

  static void get(const Field& json, std::string& text) { text = json.required().text(); }
  static void get(const Field& json, bool& value) { value = json.required().boolean() == true; }
  static void get(const Field& json, Duration& value) { value = Duration(value_of<int64_t>(json)); }
  static void get(const Field& json, Instant& value) { value = Instant(value_of<Duration>(json)); }
  static void get(const Field& json, std::map<std::string, std::string>& facts) {
    for (const auto& [name, value] : json.members()) get(value, facts[name]);
  }

  template <class T>
  static void get(const Field& json, std::optional<T>& value) {
    value = json.present() ? std::optional(value_of<T>(json)) : std::nullopt;
  }

  template <class Key, class T>
  static void get(const Field& json, std::map<Key, T>& items) {
    items.clear();
    for (const Field& pair : json.required().items()) {
      get(pair.item(1), items[value_of<Key>(pair.item(0))]);
    }
  }

  template <class... Kinds>
  static void get(const Field& json, std::variant<Kinds...>& value) {
    const auto members = json.members();
    if (members.size() != 1) return json.expected("an object of one key");
    const std::string& name = members[0].first;
    const Field& body = members[0].second;
    const bool is_known =
        ((name == Schema<Kinds>::kName && (value = value_of<Kinds>(body), true)) || ...);
    if (!is_known) body.reject("is no event or decision that this varve knows");
  }

  template <class T>
  static void get(const Field& json, T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      value = number<T>(json);
    } else if constexpr (std::is_enum_v<T>) {
      const auto* named = std::ranges::find(Schema<T>::kValues, json.text(), &NamedValue<T>::name);
      if (named == Schema<T>::kValues.end()) return json.expected("a name that this varve knows");
      value = named->value;
    } else if constexpr (requires { value.clear(); }) {
      value.clear();
      for (const Field& item : json.required().items()) {
        value.insert(value.end(), value_of<typename T::value_type>(item));
      }
    } else if constexpr (std::ranges::range<T>) {
      for (size_t index = 0; auto& item : value) get(json.item(index++), item);
    } else if constexpr (Schema<T>::kName == kRow) {
      size_t index = 0;
      Schema<T>::for_each_field(
          value, [&](std::string_view /*name*/, auto& field) { get(json.item(index++), field); });
    } else {
      json.required();
      Schema<T>::for_each_field(value, [&](std::string_view name, auto& field) {
        if (const Field found = json[name]; found.present() || found.is_null()) get(found, field);
      });
    }
  }

  template <class T>
  static T number(const Field& json) {
    using Limits = std::numeric_limits<T>;
    if constexpr (std::is_floating_point_v<T>) {
      if (json.is_null()) return Limits::quiet_NaN();
      return json.required().number(Limits::lowest(), Limits::max()).value_or(0);
    } else {
      const int64_t whole = json.required().integer().value_or(0);
      // So that no sum in a state machine overflows. The very largest stands for "never".
      if constexpr (std::is_signed_v<T>) {
        if (whole != INT64_MAX || sizeof(T) < sizeof whole) {
          return json.integer(-Limits::max() / 4, Limits::max() / 4).value_or(0);
        }
      }
      return static_cast<T>(whole);
    }
  }
};

// Removes the first line from `text`, and returns it.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace varve::wire

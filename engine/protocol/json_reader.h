#pragma once

#include <cmath>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <stdexcept>
#include <string>
#include <variant>

#include "engine/protocol/schema.h"
#include "engine/seam/time.h"

// Reads what JsonWriter wrote. It throws, and the reader of a recording turns that into its answer.
namespace varve::wire {

struct JsonReader {
  using Json = nlohmann::json;

  static constexpr size_t kMaxLineBytes = 8 << 20;
  static constexpr int kMaxDepth = 24;

  static void require(bool condition, std::string_view problem) {
    if (!condition) throw std::invalid_argument(std::string(problem));
  }

  static Json parse_line(std::string_view line) {
    require(line.size() <= kMaxLineBytes, "it is too long");
    const auto limit_depth = [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
      require(depth <= kMaxDepth, "it is nested too deeply");
      return true;
    };
    Json json = Json::parse(line, limit_depth, /*allow_exceptions=*/false);
    require(json.is_object(), "it is cut short, or is not JSON");
    return json;
  }

  template <class T>
  static T read(const Json& json) {
    T value{};
    get(json, value);
    return value;
  }

  static void get(const Json& json, std::string& text) { json.get_to(text); }
  static void get(const Json& json, std::map<std::string, std::string>& facts) {
    json.get_to(facts);
  }
  static void get(const Json& json, bool& value) { json.get_to(value); }
  static void get(const Json& json, Duration& value) { value = Duration(read<int64_t>(json)); }
  static void get(const Json& json, Instant& value) { value = Instant(read<Duration>(json)); }

  template <class T>
  static void get(const Json& json, std::optional<T>& value) {
    value = json.is_null() ? std::nullopt : std::optional(read<T>(json));
  }

  template <class Key, class T>
  static void get(const Json& json, std::map<Key, T>& items) {
    items.clear();
    for (const Json& item : array(json)) items.emplace(read<Key>(item.at(0)), read<T>(item.at(1)));
  }

  template <class... Kinds>
  static void get(const Json& json, std::variant<Kinds...>& value) {
    require(json.is_object() && json.size() == 1, "an object of one key was expected");
    const std::string& name = json.begin().key();
    require(((name == Schema<Kinds>::kName && (value = read<Kinds>(json.front()), true)) || ...),
            "this varve knows no such event or decision");
  }

  template <class T>
  static void get(const Json& json, T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      value = number<T>(json);
    } else if constexpr (std::is_enum_v<T>) {
      std::string_view names = Schema<T>::kValues;
      int index = 0;
      for (; take_name(names) != json.get_ref<const std::string&>(); ++index) {
        require(!names.empty(), "this varve knows no such name");
      }
      value = static_cast<T>(index);
    } else if constexpr (requires { value.clear(); }) {
      value.clear();
      for (const Json& item : array(json)) {
        value.insert(value.end(), read<typename T::value_type>(item));
      }
    } else if constexpr (std::ranges::range<T>) {
      for (size_t index = 0; auto& item : value) get(json.at(index++), item);
    } else if constexpr (Schema<T>::kName == kRow) {
      size_t index = 0;
      for_each_field(value, [&](auto /*name*/, auto& field) { get(json.at(index++), field); });
    } else {
      require(json.is_object(), "an object was expected");
      for_each_field(value, [&](std::string_view name, auto& field) {
        if (const auto found = json.find(name); found != json.end()) get(*found, field);
      });
    }
  }

 private:
  static const Json::array_t& array(const Json& json) {
    require(json.is_array(), "an array was expected");
    return json.get_ref<const Json::array_t&>();
  }

  template <class T>
  static T number(const Json& json) {
    if constexpr (std::is_floating_point_v<T>) {
      if (json.is_null()) return std::numeric_limits<T>::quiet_NaN();
    } else if constexpr (std::is_unsigned_v<T>) {
      require(json.is_number_unsigned(), "a whole number was expected");
    } else {
      // So that no sum in a state machine overflows. The very largest stands for "never".
      constexpr T kLargest = std::numeric_limits<T>::max();
      require(json.is_number_integer() &&
                  (std::abs(json.get<double>()) < static_cast<double>(kLargest) / 4 ||
                   (sizeof(T) == sizeof(int64_t) && json == kLargest)),
              "a whole number of a sensible size was expected");
    }
    return json.get<T>();
  }
};

// Removes the first line from `text`, and returns it.
inline std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace varve::wire

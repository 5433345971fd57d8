// A line of the log. Its text is for people, and may be reworded at any time. Programs read the
// name of its event and its fields, which engine/protocol/log_events.cpp lists.
#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/seam/status.h"

namespace varve {

enum class LogLevel { info, warning, error };
enum class LogFormat { text, json };

struct LogField {
  template <class T>
  LogField(std::string_view name, const T& given) : key(name) {
    if constexpr (std::same_as<T, bool> || std::same_as<T, double>) {
      value = given;
    } else if constexpr (std::integral<T>) {
      value = static_cast<int64_t>(given);
    } else {
      value = std::string(std::string_view(given));
    }
  }

  // "7", "true", "decode"
  std::string value_text() const;

  std::string key;
  std::variant<int64_t, double, bool, std::string> value;
};

using LogFields = std::vector<LogField>;

// `fields`, then "error" with the error's code, and its "reason" if it has one.
LogFields fields_of(const Error& error, LogFields fields = {});

// It owns nothing, so that a process that is out of memory can still say so.
struct LogRecord {
  LogLevel level = LogLevel::info;
  std::string_view event;
  std::string_view text;
  std::span<const LogField> fields;
};

}  // namespace varve

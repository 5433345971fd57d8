#include <nlohmann/json.hpp>

#include "server/recorder/schema.h"

namespace varve::recorder {
namespace {

using supervisor::Decision;

// Appends JSON text directly: it runs for every token.
struct Writer {
  bool with_messages = true;
  std::string out;

  void put(bool value) { out += value ? "true" : "false"; }
  void put(Duration value) { put(value.count()); }
  void put(Instant value) { put(value.time_since_epoch()); }
  void put(const std::string& text) {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }

  void put(const Facts& facts) {
    out += '{';
    for (const auto& [name, value] : facts) {
      separate();
      put(name);
      out += ':';
      put(value);
    }
    out += '}';
  }

  template <class T>
  void put(const std::optional<T>& value) {
    if (value) {
      put(*value);
    } else {
      out += "null";
    }
  }

  template <class T>
  void put(const std::vector<T>& items) {
    out += '[';
    for (const T& item : items) {
      if constexpr (std::is_same_v<T, Decision>) {
        if (std::holds_alternative<decision::Log>(item)) continue;
      }
      separate();
      put(item);
    }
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
    if constexpr (std::is_arithmetic_v<T>) {
      out += fmt::format("{}", value);
    } else if constexpr (std::is_enum_v<T>) {
      std::string_view names = Schema<T>::kValues;
      for (size_t i = 0; i < static_cast<size_t>(value) && !names.empty(); ++i) take_name(names);
      out.append(1, '"').append(take_name(names)).append(1, '"');
    } else {
      out += '{';
      for_each_field(value, [&](std::string_view name, const auto& field) { member(name, field); });
      out += '}';
    }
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

std::string gist_of(const auto& value) {
  Writer writer{.with_messages = false};
  writer.put(value);
  return std::move(writer.out);
}

}  // namespace

std::string to_line(const Header& header) {
  Writer writer{.out = "{"};
  writer.member("varve_recording", kFormatVersion);
  writer.member("header", header);
  return writer.out + "}\n";
}

std::string to_line(const supervisor::State& state) {
  Writer writer{.out = "{"};
  writer.member("state", state);
  return writer.out + "}\n";
}

std::string to_line(const supervisor::Event& event, const std::vector<Decision>& decisions) {
  Writer writer{.out = "{"};
  writer.member("time_ns", event.time);
  writer.member("event", event.what);
  writer.member("decisions", decisions);
  return writer.out + "}\n";
}

std::string gist(const supervisor::Event& event) { return gist_of(event.what); }
std::string gist(const std::vector<Decision>& decisions) { return gist_of(decisions); }
std::string gist(const supervisor::State& state) { return gist_of(state); }

}  // namespace varve::recorder

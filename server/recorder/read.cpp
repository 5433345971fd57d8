#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "server/recorder/schema.h"

namespace varve::recorder {
namespace {

using Json = nlohmann::json;
using supervisor::Phase;

constexpr size_t kMaxLineBytes = 4 * kMiB;
constexpr int kMaxDepth = 16;

// The reader throws inside this file only, and read_recording turns that into its answer.
void require(bool condition, std::string_view problem) {
  if (!condition) throw std::invalid_argument(std::string(problem));
}

struct Reader {
  static void get(const Json& json, std::string& text) { json.get_to(text); }
  static void get(const Json& json, Facts& facts) { json.get_to(facts); }
  static void get(const Json& json, bool& value) { json.get_to(value); }
  static void get(const Json& json, double& value) { json.get_to(value); }
  static void get(const Json& json, Duration& value) { value = Duration(read<int64_t>(json)); }
  static void get(const Json& json, Instant& value) { value = Instant(read<Duration>(json)); }

  template <class T>
  static void get(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) value = read<T>(json);
  }

  template <class T>
  static void get(const Json& json, std::vector<T>& items) {
    require(json.is_array(), "an array was expected");
    for (const Json& item : json) items.push_back(read<T>(item));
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
    if constexpr (std::is_unsigned_v<T>) {
      require(json.is_number_unsigned(), "a whole number was expected");
      json.get_to(value);
    } else if constexpr (std::is_integral_v<T>) {
      // So that no sum in the state machine can overflow.
      constexpr auto kLargest = static_cast<double>(std::numeric_limits<T>::max()) / 4;
      require(json.is_number_integer() && std::abs(json.get<double>()) < kLargest,
              "a whole number of a sensible size was expected");
      json.get_to(value);
    } else if constexpr (std::is_enum_v<T>) {
      std::string_view names = Schema<T>::kValues;
      int index = 0;
      for (; take_name(names) != json.get_ref<const std::string&>(); ++index) {
        require(!names.empty(), "this varve knows no such name");
      }
      value = static_cast<T>(index);
    } else {
      require(json.is_object(), "an object was expected");
      for_each_field(value, [&](std::string_view name, auto& field) {
        if (const auto found = json.find(name); found != json.end()) get(*found, field);
      });
    }
  }

  template <class T>
  static T read(const Json& json) {
    T value{};
    get(json, value);
    return value;
  }
};

Json parse_line(std::string_view line) {
  require(line.size() <= kMaxLineBytes, "it is too long");
  Json json = Json::parse(
      line,
      [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
        require(depth <= kMaxDepth, "it is nested too deeply");
        return true;
      },
      /*allow_exceptions=*/false);
  require(json.is_object(), "it is cut short, or is not JSON");
  return json;
}

void read_header(const Json& line, Recording& recording) {
  const int32_t version = Reader::read<int32_t>(line.at("varve_recording"));
  require(
      version == kFormatVersion,
      fmt::format("its format is version {}, and this varve reads {}", version, kFormatVersion));
  Reader::get(line.at("header"), recording.header);
}

void read_entry(const Json& line, Recording& recording) {
  if (line.contains("state")) {
    const auto state = Reader::read<supervisor::State>(line.at("state"));
    require(
        state.last_failure || (state.phase != Phase::backing_off && state.phase != Phase::undead),
        "its phase follows a failure, but it has none");
    recording.segments.push_back({state});
    return;
  }
  require(!recording.segments.empty(), "an event comes before any snapshot");
  Step step;
  Reader::get(line.at("time_ns"), step.event.time);
  Reader::get(line.at("event"), step.event.what);
  Reader::get(line.at("decisions"), step.decisions);
  recording.segments.back().steps.push_back(std::move(step));
}

}  // namespace

Result<Recording> read_recording(std::string_view text) {
  if (text.substr(0, 64).find("\"varve_recording\"") == std::string_view::npos) {
    return Error{ErrorCode::invalid_input, "this is not a recording of varve's"};
  }
  Recording recording;
  bool has_header = false;
  for (int64_t number = 1; !text.empty() && recording.damage.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      (std::exchange(has_header, true) ? read_entry : read_header)(parse_line(line), recording);
    } catch (const std::exception& problem) {
      recording.damage = fmt::format("line {}: {}", number, problem.what());
    }
  }
  if (!recording.segments.empty()) return recording;
  return Error{ErrorCode::invalid_input,
               recording.damage.empty() ? "the recording has only a header" : recording.damage};
}

}  // namespace varve::recorder

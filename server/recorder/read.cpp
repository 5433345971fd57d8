#include "engine/protocol/json_reader.h"
#include "server/recorder/gzip.h"
#include "server/recorder/report.h"
#include "server/recorder/schema.h"

namespace varve::recorder {
namespace {

using Reader = wire::JsonReader;
using supervisor::Phase;

// Several times what a recorder keeps. A short line can take much more memory than its bytes.
constexpr size_t kMostSegments = 4096;
constexpr size_t kMostEntries = 1'000'000;

void read_header(const Reader::Json& line, Recording& recording) {
  const auto version = Reader::read<int32_t>(line.at("varve_recording"));
  Reader::require(
      version == kFormatVersion,
      fmt::format("its format is version {}, and this varve reads {}", version, kFormatVersion));
  Reader::get(line.at("header"), recording.header);
}

void read_state(const Reader::Json& json, Recording& recording) {
  const auto state = Reader::read<supervisor::State>(json);
  Reader::require(
      state.last_failure || (state.phase != Phase::backing_off && state.phase != Phase::undead),
      "its phase follows a failure, but it has none");
  recording.segments.push_back({state});
}

void read_step(const Reader::Json& line, Recording& recording) {
  Reader::require(!recording.segments.empty(), "an event comes before any snapshot");
  Entry step;
  Reader::get(line.at("time_ns"), step.event.time);
  Reader::require(step.event.time >= recording.end && step.event.time != Instant::max(),
                  "its time lies before the last event's");
  Reader::get(line.at("event"), step.event.what);
  Reader::get(line.at("decisions"), step.decisions);
  if (const auto* ready = std::get_if<wire::Ready>(&step.event.what)) {
    recording.header.device = ready->device;
  }
  recording.end = step.event.time;
  if (recording.start == Instant()) recording.start = recording.end;
  recording.segments.back().steps.push_back(std::move(step));
}

void read_entry(std::string_view text, Recording& recording) {
  if (text.substr(0, 16).find("\"engine_") != std::string_view::npos) {
    recording.engine_lines.append(text).append(1, '\n');
    return;
  }
  const size_t steps = recording.segments.empty() ? 0 : recording.segments.back().steps.size();
  const size_t others =
      recording.readings.size() + recording.evidence.size() + recording.notes.size();
  Reader::require(recording.segments.size() <= kMostSegments && steps + others < kMostEntries,
                  "it has more entries than varve ever records");
  const Reader::Json line = Reader::parse_line(text);
  if (line.contains("state")) {
    read_state(line["state"], recording);
  } else if (line.contains("reading")) {
    recording.readings.push_back(Reader::read<Reading>(line["reading"]));
  } else if (line.contains("evidence")) {
    recording.evidence.push_back(Reader::read<Evidence>(line["evidence"]));
  } else if (line.contains("note")) {
    recording.notes.push_back({recording.end, Reader::read<wire::Note>(line["note"])});
  } else {
    read_step(line, recording);
  }
}

Result<Recording> read_lines(std::string_view text, const std::string& damage_after_them) {
  if (damage_after_them.empty() &&
      text.substr(0, 64 << 10).find("\"varve_recording\"") == std::string_view::npos) {
    return Error{ErrorCode::invalid_input, "this is not a recording of varve's"};
  }
  Recording recording;
  bool has_header = false;
  for (int64_t number = 1; !text.empty() && recording.damage.empty(); ++number) {
    const std::string_view line = wire::take_line(text);
    if (line.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    try {
      if (std::exchange(has_header, true)) {
        read_entry(line, recording);
      } else {
        read_header(Reader::parse_line(line), recording);
      }
    } catch (const std::exception& problem) {
      recording.damage = fmt::format("line {}: {}", number, problem.what());
    }
  }
  if (recording.damage.empty()) recording.damage = damage_after_them;
  if (!recording.segments.empty()) return recording;
  return Error{ErrorCode::invalid_input,
               recording.damage.empty() ? "the recording has only a header" : recording.damage};
}

}  // namespace

Result<Recording> read_recording(std::string_view bytes) {
  std::string enclosed;
  if (is_report(bytes)) {
    VARVE_ASSIGN(enclosed, recording_in_report(bytes));
    bytes = enclosed;
  }
  if (!is_gzip(bytes)) return read_lines(bytes, "");
  const Unzipped unzipped = gunzip(bytes, kMostTextBytes);
  return read_lines(unzipped.text, unzipped.damage);
}

}  // namespace varve::recorder

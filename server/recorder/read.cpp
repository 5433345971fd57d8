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

Error damaged(std::string how) { return {ErrorCode::invalid_input, std::move(how)}; }

Status read_header(const Field& line, Recording& recording) {
  int32_t version = 0;
  VARVE_TRY(Reader::read(line["varve_recording"], version));
  if (version == kFormatVersion) return Reader::read(line["header"], recording.header);
  return damaged(
      fmt::format("its format is version {}, and this varve reads {}", version, kFormatVersion));
}

Status read_state(const Field& json, Recording& recording) {
  supervisor::State state;
  VARVE_TRY(Reader::read(json, state));
  if (!state.last_failure && (state.phase == Phase::backing_off || state.phase == Phase::undead)) {
    return damaged("its phase follows a failure, but it has none");
  }
  recording.segments.push_back({std::move(state)});
  return {};
}

Status read_step(const Field& line, Recording& recording) {
  if (recording.segments.empty()) return damaged("an event comes before any snapshot");
  Entry step;
  VARVE_TRY(Reader::read(line["time_ns"], step.event.time));
  if (step.event.time < recording.end || step.event.time == Instant::max()) {
    return damaged("its time lies before the last event's");
  }
  VARVE_TRY(Reader::read(line["event"], step.event.what));
  VARVE_TRY(Reader::read(line["decisions"], step.decisions));
  if (const auto* ready = std::get_if<wire::Ready>(&step.event.what)) {
    recording.header.device = ready->device;
  }
  recording.end = step.event.time;
  if (recording.start == Instant()) recording.start = recording.end;
  recording.segments.back().steps.push_back(std::move(step));
  return {};
}

template <class T>
Status read_one_more(const Field& json, std::vector<T>& all) {
  T one;
  VARVE_TRY(Reader::read(json, one));
  all.push_back(std::move(one));
  return {};
}

Status read_entry(const Field& line, Recording& recording) {
  const size_t steps = recording.segments.empty() ? 0 : recording.segments.back().steps.size();
  const size_t others =
      recording.readings.size() + recording.evidence.size() + recording.notes.size();
  if (recording.segments.size() > kMostSegments || steps + others >= kMostEntries) {
    return damaged("it has more entries than varve ever records");
  }
  if (line["state"].present()) return read_state(line["state"], recording);
  if (line["reading"].present()) return read_one_more(line["reading"], recording.readings);
  if (line["evidence"].present()) return read_one_more(line["evidence"], recording.evidence);
  if (!line["note"].present()) return read_step(line, recording);
  wire::Note note;
  VARVE_TRY(Reader::read(line["note"], note));
  recording.notes.push_back({recording.end, std::move(note)});
  return {};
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
    if (has_header && line.substr(0, 16).find("\"engine_") != std::string_view::npos) {
      recording.engine_lines.append(line).append(1, '\n');
      continue;
    }
    const Status read = Reader::read_line(line, [&](const Field& json) {
      return has_header ? read_entry(json, recording) : read_header(json, recording);
    });
    has_header = true;
    if (!read.ok()) recording.damage = fmt::format("line {}: {}", number, read.error().message);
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

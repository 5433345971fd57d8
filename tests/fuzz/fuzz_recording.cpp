#include "engine/schedule/journal_replay.h"
#include "server/recorder/recording_timeline.h"
#include "server/recorder/replay.h"
#include "tests/fuzz/fuzzer.h"

void varve::fuzz(std::string_view input) {
  const Result<recorder::Recording> recording = recorder::read_recording(input);
  if (!recording.ok()) return;
  recorder::replay(*recording, {});
  // The engine's lines are only read: its scheduler trusts its events, and replays in a worker.
  journal::replay(
      recording->engine_lines, recording->start,
      [](const auto& /*scheduler*/, const auto& /*event*/) { return schedule::Decisions(); });
  to_html(timeline::timeline_of(*recording));
}

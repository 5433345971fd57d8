#include "engine/schedule/scheduler_journal.h"

#include "engine/protocol/json_writer.h"
#include "engine/schedule/journal_schema.h"

namespace varve::journal {
namespace {

// Snapshots take no more than a fifth of a recording.
constexpr size_t kEventBytesPerSnapshotByte = 4;

}  // namespace

// The event goes first, so that one which crashes the scheduler is in the recording.
schedule::Decisions SchedulerJournal::handle(schedule::Scheduler& scheduler,
                                             const schedule::Event& event) {
  if (!journal_.is_kept()) return scheduler.handle(event);
  if (bytes_until_snapshot_ == 0 && journal_.is_half_empty()) begin_segment(scheduler);
  append(wire::json_line("engine_event", event));
  schedule::Decisions decisions = scheduler.handle(event);
  append(wire::json_line("engine_decisions", decisions));
  return decisions;
}

void SchedulerJournal::begin_segment(const schedule::Scheduler& scheduler) {
  const std::string line = wire::json_line("engine_state", scheduler, "continues", is_unbroken_);
  if (line.size() <= wire::kJournalBytes / 2 && journal_.append(line)) is_unbroken_ = true;
  bytes_until_snapshot_ = std::max(segment_bytes_, kEventBytesPerSnapshotByte * line.size());
}

void SchedulerJournal::append(std::string_view line) {
  bytes_until_snapshot_ -= std::min(bytes_until_snapshot_, line.size());
  if (!is_unbroken_ || journal_.append(line)) return;
  is_unbroken_ = false;
  bytes_until_snapshot_ = 0;
}

}  // namespace varve::journal

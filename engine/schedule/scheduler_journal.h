#pragma once

#include <cstddef>

#include "engine/protocol/journal.h"
#include "engine/schedule/scheduler.h"

namespace varve::journal {

// Writes a scheduler's events and decisions to the journal, and now and then its state, from which
// a replay can begin. If the journal is full they are lost, until there is room for the state.
class SchedulerJournal {
 public:
  static constexpr size_t kSegmentBytes = 1 << 20;

  explicit SchedulerJournal(wire::Journal journal, size_t segment_bytes = kSegmentBytes)
      : journal_(journal), segment_bytes_(segment_bytes) {}

  schedule::Decisions handle(schedule::Scheduler& scheduler, const schedule::Event& event);

 private:
  void begin_segment(const schedule::Scheduler& scheduler);
  void append(std::string_view line);

  wire::Journal journal_;
  size_t segment_bytes_;
  size_t bytes_until_snapshot_ = 0;
  bool is_unbroken_ = false;  // nothing has been lost since the last snapshot
};

}  // namespace varve::journal

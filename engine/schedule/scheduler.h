#pragma once

#include <deque>
#include <optional>
#include <set>
#include <vector>

#include "engine/schedule/events.h"
#include "engine/schedule/pacer.h"

namespace varve::schedule {

struct Limits {
  int32_t slots = 0;
  int32_t pages = 0;  // enough for the longest request
  int32_t page_tokens = 0;
  int32_t chunk_tokens = 0;
  int32_t layers = 0;
};

// Every decision of the engine, as a function of the events so far. It does no I/O.
//
// Requests start in order of arrival, when a slot and pages for their prompt are free. Answers take
// pages as they grow; if there is none, the youngest request goes back to the head of the queue.
// Prompts take turns chunk by chunk, and yield to decode steps between layers.
class Scheduler {
 public:
  explicit Scheduler(const Limits& limits);

  Decisions handle(const Event& event);
  bool has_work() const { return !waiting_.empty() || !running_.empty(); }

 private:
  struct Sequence {
    RequestId id = 0;
    int32_t tokens = 0;
    bool safe_mode = false;
    int32_t slot = -1;
    std::vector<int32_t> pages;
    int32_t computed = 0;  // positions whose keys and values are complete
    bool decoding = false;
    uint64_t last_turn = 0;
  };

  void on(const Arrived& arrived);
  void on(const Left& left);
  void on(const StepDone& done);
  void on(const DeviceIdle& idle);

  void admit();
  void grow(Sequence& sequence, int32_t tokens);
  void make_room_to_decode();
  void stop_running(RequestId id);
  bool plan_decode();
  bool plan_prefill();
  Sequence* find_running(RequestId id);
  int32_t pages_for(int32_t tokens) const;

  Limits limits_;
  std::deque<Sequence> waiting_;
  std::vector<Sequence> running_;  // oldest first
  std::set<int32_t> free_slots_;
  std::set<int32_t> free_pages_;
  std::optional<PrefillStep> chunk_;  // its last slice
  bool decoding_ = false;             // the step under way is a DecodeStep
  Pacer pacer_;
  uint64_t turns_ = 0;
  Decisions decisions_;
};

}  // namespace varve::schedule

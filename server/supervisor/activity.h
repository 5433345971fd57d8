#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>

#include "engine/protocol/gauges.h"
#include "server/supervisor/events.h"
#include "server/supervisor/pace.h"

namespace varve::supervisor {

// The counts and times of one request. No decision depends on them.
struct JobFigures {
  RequestId id = 0;
  int32_t prompt_tokens = 0;
  int32_t max_tokens = 0;
  int32_t reused_tokens = 0;
  int32_t tokens_read = 0;  // reused ones included
  int32_t generated = 0;
  int32_t drafts_tried = 0;
  int32_t drafts_accepted = 0;
  wire::Finish finish = wire::Finish::none;
  Instant arrived;
  std::optional<Instant> started;
  std::optional<Instant> first_token;
  Instant latest;  // its last progress
  Instant ended;
  std::optional<Ending> ending;
  // As they were when the latest engine to run it began to.
  wire::Gauges gauges;
  int engine_pid = 0;

  Duration prompt_time() const;
  Duration decode_time() const;
  double prompt_tokens_per_s() const;
  double decode_tokens_per_s() const;
};

// The line that is logged when a request ends.
std::string describe_ending(const JobFigures& figures);
void log_ending(Runtime& runtime, const JobFigures& figures);

// What has ended since the server started.
struct Activity {
  static constexpr size_t kKept = 12;

  std::array<int64_t, 4> requests{};  // by Outcome
  int64_t prompt_tokens = 0;          // read or reused
  int64_t reused_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t drafts_tried = 0;
  int64_t drafts_accepted = 0;
  Duration prompt_time{};
  Duration decode_time{};
  Pace generating;  // these two count running requests too
  Pace reading;
  std::deque<JobFigures> recent;  // newest first
  std::deque<Failure> failures;   // newest first

  int64_t count(Outcome outcome) const { return requests.at(static_cast<size_t>(outcome)); }
  void add(const JobFigures& figures);
  void add(const Failure& failure);
};

}  // namespace varve::supervisor

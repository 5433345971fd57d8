#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/recorder/recording.h"

// What a recording tells of its requests and of its engines' trouble.
namespace varve::recorder {

// Sets `reader.now` for each event before `until`, and calls `reader.on()` with it and with its
// decisions, as far as the reader has such a function.
void for_each_event(const Recording& recording, auto& reader, Instant until = Instant::max()) {
  const auto visitor = [&](const auto& body) {
    if constexpr (requires { reader.on(body); }) reader.on(body);
  };
  for (const Segment& segment : recording.segments) {
    for (const Entry& step : segment.steps) {
      if (step.event.time >= until) return;
      reader.now = step.event.time;
      std::visit(visitor, step.event.what);
      for (const supervisor::Decision& decided : step.decisions) std::visit(visitor, decided);
    }
  }
}

struct RequestSummary {
  wire::RequestId id = 0;
  int32_t prompt_tokens = 0;
  int32_t max_tokens = 0;
  int32_t generated_earlier = 0;   // than the recording's start
  Instant arrived;                 // or that start
  std::optional<Instant> started;  // first
  // In the engine that ran it last:
  std::optional<Instant> last_started;
  int32_t reused_tokens = 0;
  int32_t tokens_read = 0;
  std::vector<Instant> token_times;
  Instant ended = Instant::max();
  std::optional<supervisor::Ending> ending;
};

// In order of arrival, as they stood just before `until`.
std::vector<RequestSummary> requests_in(const Recording& recording, Instant until = Instant::max());

// A failure or a slowdown.
struct Incident {
  std::string kind;
  Instant time;
  std::string message;
  wire::Progress place;
  std::optional<ExitStatus> status;
  std::optional<Error> last_word;
  // Of its engine. They are the recording's start if they lie before that.
  Instant launched;
  std::optional<Instant> ready;
  Instant last_news;  // of any request
};

std::vector<Incident> incidents_in(const Recording& recording);

}  // namespace varve::recorder

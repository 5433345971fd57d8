#include "engine/schedule/journal_replay.h"

#include "engine/protocol/json_reader.h"
#include "engine/protocol/json_writer.h"
#include "engine/schedule/journal_schema.h"
#include "engine/seam/exceptions.h"

namespace varve::journal {
namespace {

using Reader = wire::JsonReader;

class Player {
 public:
  Player(Instant start, const Decide& decide) : start_(start), now_(start), decide_(decide) {}

  Status play(const Field& line) {
    if (line["engine_state"].present()) {
      // An unbroken run goes on from this build's own state, which may have more in it.
      if (scheduler_ && line["continues"].boolean() == true) return {};
      event_.reset();
      return Reader::read(line["engine_state"], scheduler_.emplace(schedule::Limits()));
    }
    if (!scheduler_) return {};
    if (line["engine_event"].present()) {
      if (event_) return Error{ErrorCode::invalid_input, "an event has no decisions"};
      schedule::Event event;
      VARVE_TRY(Reader::read(line["engine_event"], event));
      take_event(std::move(event));
      return {};
    }
    if (!event_) return Error{ErrorCode::invalid_input, "decisions follow no event"};
    schedule::Decisions decisions;
    VARVE_TRY(Reader::read(line["engine_decisions"], decisions));
    compare(decisions);
    event_.reset();
    return {};
  }

  EngineReplay result;

 private:
  void take_event(schedule::Event event) {
    ++result.events;
    if (const auto* idle = std::get_if<schedule::DeviceIdle>(&event)) now_ = idle->now;
    if (!result.divergence) decided_ = decide_(*scheduler_, event);
    event_ = std::move(event);
  }

  void compare(const schedule::Decisions& decisions) {
    result.decisions += std::ssize(decisions);
    if (result.divergence) return;
    const std::string recorded = wire::gist_of(decisions);
    const std::string replayed = wire::gist_of(decided_);
    if (recorded == replayed) {
      result.matched = result.decisions;
    } else {
      result.divergence = {result.events, now_ - start_, wire::gist_of(*event_), recorded,
                           replayed};
    }
  }

  Instant start_;
  Instant now_;
  const Decide& decide_;
  std::optional<schedule::Scheduler> scheduler_;
  std::optional<schedule::Event> event_;  // until its decisions have been read
  schedule::Decisions decided_;
};

}  // namespace

EngineReplay replay(std::string_view lines, Instant start, const Decide& decide) {
  Player player(start, decide);
  const Status played = catch_exceptions([&]() -> Status {
    while (!lines.empty()) {
      VARVE_TRY(Reader::read_line(wire::take_line(lines), std::bind_front(&Player::play, &player)));
    }
    return {};
  });
  if (!played.ok()) {
    player.result.damage =
        fmt::format("the engine's event {}: {}", player.result.events, played.error().message);
  }
  return std::move(player.result);
}

}  // namespace varve::journal

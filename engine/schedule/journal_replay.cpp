#include "engine/schedule/journal_replay.h"

#include "engine/protocol/json_reader.h"
#include "engine/protocol/json_writer.h"
#include "engine/schedule/journal_schema.h"

namespace varve::journal {
namespace {

using Reader = wire::JsonReader;

class Player {
 public:
  Player(Instant start, const Decide& decide) : start_(start), now_(start), decide_(decide) {}

  void play(const Reader::Json& line) {
    if (line.contains("engine_state")) {
      // An unbroken run goes on from this build's own state, which may have more in it.
      if (scheduler_ && line.at("continues").get<bool>()) return;
      Reader::get(line.at("engine_state"), scheduler_.emplace(schedule::Limits()));
      event_.reset();
    } else if (scheduler_ && line.contains("engine_event")) {
      Reader::require(!event_, "an event has no decisions");
      take_event(Reader::read<schedule::Event>(line.at("engine_event")));
    } else if (scheduler_) {
      Reader::require(event_.has_value(), "decisions follow no event");
      compare(Reader::read<schedule::Decisions>(line.at("engine_decisions")));
      event_.reset();
    }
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
  try {
    while (!lines.empty()) player.play(Reader::parse_line(wire::take_line(lines)));
  } catch (const std::exception& problem) {
    player.result.damage =
        fmt::format("the engine's event {}: {}", player.result.events, problem.what());
  }
  return std::move(player.result);
}

}  // namespace varve::journal

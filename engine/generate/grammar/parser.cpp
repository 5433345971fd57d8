#include "engine/generate/grammar/parser.h"

#include <algorithm>
#include <numeric>

namespace varve::grammar {
namespace {

using wire::Grammar;

// For one mask. The largest that a real schema needs are a hundredth of this.
constexpr int64_t kMaxWork = 10'000'000;
constexpr int64_t kMaxFrameBytes = 128 << 20;
// Calls that follow each other with no character between. Only left recursion has more.
constexpr int kMaxRoundsOfCalls = 32;

int32_t room_after(const Grammar::Edge& edge, int32_t room) {
  return edge.need > 0 && room != Grammar::kUnlimited ? room - 1 : room;
}

}  // namespace

Parser::Parser(Grammar grammar) : grammar_(std::move(grammar)) {
  Grammar::State last = Grammar::kStart;
  for (const Edge& edge : grammar_.edges) {
    last = std::max({last, edge.from, edge.to, edge.rule});
    largest_need_ = std::max(largest_need_, edge.need);
  }
  first_edges_.resize(last + 2);
  for (const Edge& edge : grammar_.edges) ++first_edges_[edge.from + 1];
  std::partial_sum(first_edges_.begin(), first_edges_.end(), first_edges_.begin());
  last_reached_.assign(last + 2, -1);
}

bool Parser::is_overworked() const { return work_ > kMaxWork || frame_bytes_ > kMaxFrameBytes; }

bool Parser::may_end(const Readings& readings) {
  return !readings.empty() && readings.front().state == Grammar::kEnd;
}

std::span<const Grammar::Edge> Parser::edges_from(Grammar::State state) const {
  if (state == Grammar::kEnd) return {};
  return {grammar_.edges.data() + first_edges_[state],
          grammar_.edges.data() + first_edges_[state + 1]};
}

Readings Parser::start() {
  reach({Grammar::kStart});
  return settle();
}

Readings Parser::read(const Readings& readings, char32_t character, CharacterRange& alike) {
  if (is_overworked()) return {};
  work_ += std::ssize(readings);
  for (const Reading& reading : readings) {
    const std::span<const Edge> edges = edges_from(reading.state);
    const auto edge = std::ranges::partition_point(edges, [&](const Edge& one) {
      return one.step != Grammar::Step::character || one.high < character;
    });
    if (edge != edges.begin() && edge[-1].step == Grammar::Step::character) {
      alike.low = std::max<char32_t>(alike.low, edge[-1].high + 1);
    }
    if (edge == edges.end()) continue;
    if (edge->low > character) {
      alike.high = std::min<char32_t>(alike.high, edge->low - 1);
      continue;
    }
    alike = {std::max(alike.low, edge->low), std::min(alike.high, edge->high)};
    if (reading.room >= edge->need)
      reach({edge->to, reading.frame, room_after(*edge, reading.room)});
  }
  return settle();
}

void Parser::reach(Reading reading) {
  int32_t& last = last_reached_[reading.state - Grammar::kEnd];
  for (int32_t index = last; index >= 0; index = reached_[index].previous) {
    ++work_;
    if (reached_[index].reading == reading) return;
  }
  work_ += 2;
  reached_.push_back({reading, last});
  last = static_cast<int32_t>(reached_.size()) - 1;
}

// Takes the steps that read nothing. True if the reading is one to keep.
bool Parser::expand(Reading reading) {
  if (reading.state == Grammar::kEnd) {
    if (reading.frame < 0) return true;
    for (Reading then : *frames_[reading.frame]) {
      if (then.room == Grammar::kCallersRoom) then.room = reading.room;
      reach(then);
    }
  }
  for (const Edge& edge : edges_from(reading.state)) {
    if (edge.step == Grammar::Step::character) return true;
    ++work_;
    if (reading.room < edge.need) continue;
    const int32_t room = room_after(edge, reading.room);
    if (edge.step == Grammar::Step::nothing) {
      reach({edge.to, reading.frame, room});
    } else if (edge.room == Grammar::kCallersRoom) {
      // The room stays out of the frame, so that a string's frames do not differ by its length.
      calls_.push_back({edge.rule, room, {edge.to, reading.frame, Grammar::kCallersRoom}});
    } else {
      calls_.push_back({edge.rule, edge.room, {edge.to, reading.frame, room}});
    }
  }
  return false;
}

void Parser::enter_calls() {
  std::ranges::sort(calls_);
  calls_.erase(std::unique(calls_.begin(), calls_.end()), calls_.end());
  work_ += 4 * std::ssize(calls_);
  Readings frame;
  for (size_t index = 0; index < calls_.size(); ++index) {
    const Call& call = calls_[index];
    frame.push_back(call.then);
    if (index + 1 < calls_.size() && calls_[index + 1].rule == call.rule &&
        calls_[index + 1].room == call.room) {
      continue;
    }
    const auto [entry, is_new] = frame_indices_.try_emplace(frame, frames_.size());
    if (is_new) {
      frames_.push_back(&entry->first);
      frame_bytes_ += 100 + std::ssize(frame) * int64_t{sizeof(Reading)};
    }
    reach({call.rule, entry->second, call.room});
    frame.clear();
  }
}

Readings Parser::settle() {
  Readings settled;
  size_t next = 0;
  for (int round = 0; next < reached_.size() && !is_overworked(); ++round) {
    for (; next < reached_.size() && !is_overworked(); ++next) {
      const Reading reading = reached_[next].reading;
      if (expand(reading)) settled.push_back(reading);
    }
    if (round < kMaxRoundsOfCalls) enter_calls();
    calls_.clear();
  }
  for (const Reached& one : reached_) last_reached_[one.reading.state - Grammar::kEnd] = -1;
  reached_.clear();
  if (is_overworked()) return {};
  std::ranges::sort(settled);
  return settled;
}

}  // namespace varve::grammar

#include "engine/grammar/matcher.h"

#include <algorithm>
#include <set>

namespace varve::grammar {
namespace {

using wire::Grammar;

// An ambiguous grammar can have exponentially many. To drop some only narrows what is allowed.
constexpr size_t kMaxReadings = 2048;
constexpr size_t kMaxNodes = 4096;
constexpr size_t kMaxMasks = 256;

constexpr Matcher::Reading kFinished = {Grammar::kEnd, -1};

}  // namespace

Matcher::Matcher(Grammar grammar, TokenTrie& trie) : grammar_(std::move(grammar)), trie_(trie) {}

Matcher::Position Matcher::start() { return settle({{Grammar::kStart, -1}}); }

Matcher::Position Matcher::advance(Position position, std::string_view bytes) {
  for (const char byte : bytes) position = step(position, byte);
  return position;
}

bool Matcher::may_end(const Position& position) {
  return std::ranges::find(position, kFinished) != position.end();
}

TokenMask Matcher::allowed_tokens(const Position& position) {
  if (position.empty()) return empty_mask(trie_.vocabulary());
  if (nodes_.size() > kMaxNodes || masks_.size() > kMaxMasks) {
    nodes_.clear();
    node_indices_.clear();
    masks_.clear();
  }
  const int32_t node = node_of(position);
  if (!masks_.contains(node)) masks_[node] = walk_trie(node);
  return masks_[node];
}

std::span<const Grammar::Edge> Matcher::edges_from(Grammar::State state) const {
  const auto range = std::ranges::equal_range(grammar_.edges, state, {}, &Grammar::Edge::from);
  return {range.begin(), range.end()};
}

// Takes every step that reads nothing, and keeps the readings that wait for a byte or are finished.
Matcher::Position Matcher::settle(const Position& readings) {
  std::vector<Reading> queue;
  std::set<Reading> seen;
  const auto reach = [&](Reading reading) {
    while (reading.state == Grammar::kEnd && reading.stack >= 0) reading = frames_[reading.stack];
    if (queue.size() < kMaxReadings && seen.insert(reading).second) queue.push_back(reading);
  };
  for (const Reading& reading : readings) reach(reading);

  Position settled;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Reading reading = queue[next];
    bool waits = reading == kFinished;
    for (const Grammar::Edge& edge : edges_from(reading.state)) {
      const Reading after = {edge.to, reading.stack};
      if (edge.step == Grammar::Step::byte) {
        waits = true;
      } else if (edge.step == Grammar::Step::nothing) {
        reach(after);
      } else {
        const auto [frame, is_new] = frame_indices_.try_emplace(after, frames_.size());
        if (is_new) frames_.push_back(after);
        reach({edge.rule, frame->second});
      }
    }
    if (waits) settled.push_back(reading);
  }
  return settled;
}

Matcher::Position Matcher::step(const Position& position, uint8_t byte) {
  Position moved;
  for (const Reading& reading : position) {
    for (const Grammar::Edge& edge : edges_from(reading.state)) {
      if (edge.step == Grammar::Step::byte && edge.low <= byte && byte <= edge.high) {
        moved.push_back({edge.to, reading.stack});
      }
    }
  }
  return settle(moved);
}

int32_t Matcher::node_of(Position position) {
  if (position.empty()) return kDead;
  const auto [entry, is_new] = node_indices_.try_emplace(std::move(position), nodes_.size());
  if (is_new) nodes_.emplace_back(Node{&entry->first, {}}).next.fill(kUnknown);
  return entry->second;
}

TokenMask Matcher::walk_trie(int32_t root) {
  TokenMask mask = empty_mask(trie_.vocabulary());
  const std::vector<TokenTrie::Node>& trie = trie_.nodes();
  std::vector<int32_t> path = {root};  // by depth
  for (size_t index = 0; index < trie.size();) {
    const TokenTrie::Node& branch = trie[index];
    const int32_t from = path[branch.depth];
    int32_t to = nodes_[from].next[branch.byte];
    if (to == kUnknown) {
      to = node_of(step(*nodes_[from].position, branch.byte));
      nodes_[from].next[branch.byte] = to;
    }
    if (to == kDead) {
      index = branch.subtree_end;
      continue;
    }
    if (branch.token >= 0) allow(mask, branch.token);
    if (path.size() == branch.depth + 1) path.emplace_back();
    path[branch.depth + 1] = to;
    ++index;
  }
  return mask;
}

}  // namespace varve::grammar

#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace varve::experts {

// Decides which experts the VRAM cache holds. It does no I/O and reads no clock: its decisions
// follow from the calls that it was given.
//
// Experts are numbered layer * experts_per_layer + expert. Their sizes differ between layers, so
// slot i has the size of layer i % layers, and takes an expert of any layer of that size.
class CachePolicy {
 public:
  static constexpr int32_t kNone = -1;

  struct Move {
    int32_t expert = 0;
    int32_t slot = 0;

    bool operator==(const Move&) const = default;
  };

  // `layer_bytes` is the size of one expert of each layer. There is a slot for every expert, closed
  // at first.
  CachePolicy(std::vector<uint64_t> layer_bytes, int32_t experts_per_layer);

  // How often each expert was chosen by `tokens` more tokens.
  void observe(std::span<const uint32_t> choices, uint64_t tokens);

  // The most useful moves, `most` at the most. Whatever was in their slots is no longer cached, and
  // their experts are not yet. Nothing is planned while earlier moves are under way.
  std::vector<Move> plan(int32_t most);
  // The planned moves are done.
  void finish_moves();
  void open(int32_t first_slot, int32_t count);
  // Not while moves are under way.
  void close(int32_t first_slot, int32_t count);

  // A count of choices in which old ones fade.
  const std::vector<float>& scores() const { return scores_; }
  void set_scores(std::vector<float> scores);

  int32_t slot_of(int32_t expert) const { return slot_of_expert_[expert]; }
  int32_t experts() const { return static_cast<int32_t>(scores_.size()); }
  bool moving() const { return !moves_.empty(); }
  uint64_t slot_bytes(int32_t slot) const { return layer_bytes_[slot % layer_bytes_.size()]; }

 private:
  static constexpr int32_t kClosed = -2;

  struct Swap {
    Move move;
    float gain = 0;
  };

  void find_swaps(uint64_t bytes, int32_t most, std::vector<Swap>& swaps) const;
  float occupant_score(int32_t slot) const;
  void evict(int32_t slot);

  std::vector<uint64_t> layer_bytes_;
  int32_t experts_per_layer_;
  std::vector<float> scores_;
  std::vector<int32_t> slot_of_expert_;
  std::vector<int32_t> expert_in_slot_;  // or kNone, or kClosed
  std::vector<Move> moves_;
};

}  // namespace varve::experts

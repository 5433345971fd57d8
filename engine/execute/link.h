#pragma once

#include <array>
#include <memory>

#include "engine/execute/watched_stream.h"
#include "engine/seam/ledger.h"

namespace varve::split {

// Moves activations from one card to the next: straight from VRAM to VRAM if the receiver has peer
// access, and else through pinned RAM. The host waits for each copy before it starts the one that
// reads it, so nothing rests on how a driver orders work between cards.
class Link {
 public:
  static Result<std::unique_ptr<Link>> create(const Watch& watch, Device& sender, Device& receiver,
                                              Ledger& pinned, uint64_t most_bytes);
  Link(Runtime& runtime, Device& sender, bool direct)
      : runtime_(runtime), sender_(sender), direct_(direct) {}

  // Sends a pattern through memory of the two cards, which it overwrites. Some boards offer peer
  // access and lose the data; then the link goes through RAM.
  Status test(Out<std::byte> from, Out<std::byte> to);
  // No pending work may use either region.
  Status move(In<std::byte> from, Out<std::byte> to, const Label& label);

  bool is_direct() const { return direct_; }

 private:
  Result<bool> pattern_arrives(Out<std::byte> from, Out<std::byte> to);

  Runtime& runtime_;
  Device& sender_;
  bool direct_;
  Allocation memory_;
  std::array<Out<std::byte>, 2> stages_;  // one is filled while the other is emptied
  std::unique_ptr<WatchedStream> out_;
  std::unique_ptr<WatchedStream> in_;
};

}  // namespace varve::split

#pragma once

#include <optional>
#include <span>
#include <string>

#include "engine/protocol/messages.h"
#include "engine/seam/streams.h"

// A frame is a 32-bit length, the message's index in its variant, and the fields.
namespace varve::wire {

inline constexpr uint32_t kMaxFrameBytes = 64 << 20;

std::string encode(const ToEngine& message);
std::string encode(const FromEngine& message);

// Turns bytes, split anywhere, into messages. `Message` is ToEngine or FromEngine.
template <class Message>
class Decoder {
 public:
  void feed(std::span<const std::byte> bytes);
  // Nothing while the next frame is incomplete.
  Result<std::optional<Message>> next();
  // Feeds itself from `stream` until there is a message. A time-out loses nothing.
  Result<Message> read(ByteStream& stream, Wait wait);

 private:
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace varve::wire

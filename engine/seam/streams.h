#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "engine/seam/status.h"
#include "engine/seam/time.h"

namespace varve {

// A socket. One task may read while another writes. A deadline that has passed still takes what
// is ready, and a time-out leaves the stream usable. The destructor closes it.
class ByteStream {
 public:
  virtual ~ByteStream() = default;

  // At least one byte; `closed` once the peer has gone or finished writing, and its bytes have been
  // read.
  virtual Result<size_t> read_some(std::span<std::byte> into, Wait wait) = 0;
  // At least one byte; `closed` if the peer has gone.
  virtual Result<size_t> write_some(std::span<const std::byte> bytes, Wait wait) = 0;
  // Ends both directions: blocked and later calls get `closed`. What was written still arrives.
  virtual void shutdown() noexcept = 0;

  // The rest is for network connections.

  // Ends this direction only. To the peer's reads it looks as if this side had gone.
  virtual void finish_writing() noexcept { shutdown(); }
  // True once the peer has refused bytes that were written to it, so it has really gone.
  virtual bool is_reset() noexcept { return false; }
  // Empty if it has none.
  virtual std::string peer_address() { return ""; }
};

class Listener {
 public:
  virtual ~Listener() = default;

  virtual Result<std::unique_ptr<ByteStream>> accept(Wait wait) = 0;
  virtual uint16_t port() const noexcept = 0;
  // Stops listening: a blocked or later accept gets `closed`.
  virtual void shutdown() noexcept = 0;
};

Status read_exactly(ByteStream& stream, std::span<std::byte> into, Wait wait);
Status write_all(ByteStream& stream, std::span<const std::byte> bytes, Wait wait);

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}

}  // namespace varve

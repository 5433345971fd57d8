#pragma once

#include <cstdint>

#include "engine/seam/runtime.h"
#include "server/http/exchange.h"

namespace varve::http {

inline constexpr uint32_t kMaxHeaderBytes = 64 << 10;  // also of a trailer, or a chunk's first line
// Beyond a header's worth, a chunked body may have this much framing for each of its bytes.
inline constexpr uint64_t kMostFramingPerByte = 8;
// A body may take the client time-out, and a second more for each of these that has arrived.
inline constexpr uint64_t kMinBodyBytesPerSecond = 64 << 10;
// All bodies in memory together may be as large as this many of the largest.
inline constexpr uint64_t kLargestBodiesAtOnce = 8;
// Even then a body of this size is taken, so that large ones cannot shut everybody else out.
inline constexpr uint64_t kBodyAlwaysTaken = 128 << 10;
inline constexpr Duration kKeepAlive = 120s;
// Closing with bytes unread would reset the connection, and could take the response with it. So a
// client that is refused gets this long to finish sending.
inline constexpr Duration kLinger = 5s;

struct Limits {
  uint64_t body_bytes = 0;
  size_t connections = 0;
  Duration client_timeout{};  // to send a header, or to take any more of a response
};

// What all the connections of a server have in common.
struct Site {
  Runtime& runtime;
  Limits limits;
  Handler handler;
  uint64_t body_bytes_held = 0;
  bool closing = false;  // no connection takes a further request
};

// What a connection is doing, so that the server can close an idle one when it has too many.
struct Occupation {
  bool between_requests = true;
  // Since when it has only been waiting for its client to send; never, if it is at work.
  Instant idle_since = Instant::max();
};

// Serves HTTP/1.1 requests on `stream` until either side is done.
void serve_connection(Site& site, ByteStream& stream, Occupation& occupation);

// Answers 503 without reading or waiting.
void turn_away(Site& site, ByteStream& stream, std::string_view reason);

}  // namespace varve::http

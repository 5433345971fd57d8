#pragma once

#include <cstdint>

#include "engine/runtime/runtime.h"
#include "server/http/exchange.h"

namespace varve::http {

inline constexpr uint32_t kMaxHeaderBytes = 64 << 10;
// A body may take the client time-out, and a second more for each of these that has arrived.
inline constexpr uint64_t kMinBodyBytesPerSecond = 64 << 10;
// All bodies in memory together may be as large as this many of the largest.
inline constexpr uint64_t kLargestBodiesAtOnce = 8;
inline constexpr Duration kKeepAlive = 120s;

struct Limits {
  uint64_t body_bytes = 0;
  size_t connections = 0;
  Duration client_timeout{};  // to send a header, or to take one write
};

// What all the connections of a server have in common.
struct Site {
  Runtime& runtime;
  Limits limits;
  Handler handler;
  uint64_t body_bytes_held = 0;
  bool closing = false;  // no connection takes a further request
};

// Serves HTTP/1.1 requests on `stream` until either side is done. `idle` is true between requests.
void serve_connection(Site& site, ByteStream& stream, bool& idle);

// Answers 503 without reading or waiting.
void turn_away(Site& site, ByteStream& stream);

}  // namespace varve::http

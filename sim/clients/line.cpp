#include "sim/clients/line.h"

namespace varve::sim {
namespace {

// Like the SDKs, and well within the time for which the server keeps an idle connection.
constexpr Duration kKeepAlive = 5s;
constexpr Duration kRedialAfter = 50ms;

}  // namespace

bool Line::open(const Outside& outside) {
  if (outside.time() - last_used > kKeepAlive) stream.reset();
  const Duration deadline = outside.time() + outside.patience;
  const auto port = static_cast<uint16_t>(outside.history.options.server.port);
  while (!stream && outside.time() < deadline) {
    auto dialled = outside.runtime.connect("127.0.0.1", port, outside.runtime.within(1s, "a line"));
    if (!dialled.ok()) {
      outside.sleep(kRedialAfter);
      continue;
    }
    stream = *std::move(dialled);
    server = outside.history.servers.size() - 1;
    connected = outside.time();
  }
  last_used = outside.time();
  return stream != nullptr;
}

}  // namespace varve::sim

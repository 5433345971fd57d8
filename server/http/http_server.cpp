#include "server/http/http_server.h"

#include <algorithm>

namespace varve::http {

Server::Server(Runtime& runtime, Listener& listener, Limits limits, Handler handler)
    : site_{runtime, limits, std::move(handler)}, listener_(listener) {}

Server::~Server() {
  site_.closing = true;
  listener_.shutdown();
  acceptor_.reset();
  for (const Connection& connection : connections_) {
    if (connection.stream) connection.stream->shutdown();
  }
}

Status Server::start() {
  VARVE_ASSIGN(acceptor_, site_.runtime.spawn("http accept", [this] { accept_connections(); }));
  return {};
}

void Server::close(Wait wait) {
  site_.closing = true;
  listener_.shutdown();
  acceptor_.reset();
  for (const Connection& connection : connections_) {
    if (connection.stream && connection.idle) connection.stream->shutdown();
  }
  for (const Connection& connection : connections_) (void)connection.task->join(wait);
}

void Server::accept_connections() {
  // However long accepting has failed, /health is answered as soon as it works again.
  constexpr Duration kPause = 10ms;
  constexpr Duration kBetweenWarnings = 1s;
  Runtime& runtime = site_.runtime;
  Instant next_warning = runtime.now();
  while (!site_.closing) {
    Result<std::unique_ptr<ByteStream>> stream = listener_.accept(Wait::idle("a connection"));
    if (site_.closing) return;
    if (!stream.ok()) {
      if (runtime.now() >= next_warning) {
        runtime.log(LogLevel::warning, stream.error().within("accepting a connection").message);
        next_warning = runtime.now() + kBetweenWarnings;
      }
      runtime.sleep(runtime.within(kPause, "accepting to work again"));
      continue;
    }
    if (make_room()) {
      open(*std::move(stream));
    } else {
      turn_away(site_, **stream);
    }
  }
}

// At the limit, a connection that is merely being kept alive gives way.
bool Server::make_room() {
  connections_.remove_if([](const Connection& connection) { return connection.task->finished(); });
  if (connections_.size() < site_.limits.connections) return true;
  const auto idle = std::find_if(connections_.begin(), connections_.end(),
                                 [](const Connection& connection) { return connection.idle; });
  if (idle == connections_.end()) return false;
  idle->idle = false;
  if (idle->stream) idle->stream->shutdown();
  return true;
}

void Server::open(std::unique_ptr<ByteStream> stream) {
  Connection& connection = connections_.emplace_back(Connection{std::move(stream)});
  auto task = site_.runtime.spawn("http connection", [this, &connection] {
    serve_connection(site_, *connection.stream, connection.idle);
    connection.stream.reset();
  });
  if (task.ok()) {
    connection.task = *std::move(task);
    return;
  }
  site_.runtime.log(LogLevel::warning, task.error().within("serving a connection").message);
  connections_.pop_back();
}

}  // namespace varve::http

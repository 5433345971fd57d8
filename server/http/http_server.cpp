#include "server/http/http_server.h"

#include <algorithm>
#include <array>

#include "engine/seam/exceptions.h"

namespace varve::http {
namespace {

// The process holds about 16, and needs as many again to start an engine and save an incident.
constexpr uint64_t kDescriptorsKeptBack = 40;

// Clients that are turned away may hold the rest of those.
constexpr size_t kMostTurnedAway = 8;

}  // namespace

Server::Server(Runtime& runtime, Listener& listener, Limits limits, Handler handler)
    : site_{runtime, limits, std::move(handler)}, listener_(listener) {
  turned_away_.reserve(kMostTurnedAway);
}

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
    if (connection.stream && connection.occupation.between_requests) connection.stream->shutdown();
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
    const Status accepted = catch_exceptions([this] { return accept_one(); });
    if (accepted.ok() || site_.closing) continue;
    (void)catch_exceptions([&] {
      if (runtime.now() >= next_warning) {
        runtime.log(LogLevel::warning, "accept_failed",
                    accepted.error().within("accepting a connection").message,
                    fields_of(accepted.error()));
        next_warning = runtime.now() + kBetweenWarnings;
      }
      runtime.sleep(runtime.within(kPause, "accepting to work again"));
    });
  }
}

Status Server::accept_one() {
  drain_turned_away();
  auto accepted =
      listener_.accept(turned_away_.empty() ? Wait::idle("a connection")
                                            : site_.runtime.within(2ms, "a connection"));
  if (site_.closing || accepted.is(ErrorCode::timed_out)) return {};
  VARVE_ASSIGN(auto stream, std::move(accepted));
  const size_t limit = most_connections();
  if (!make_room(limit)) {
    turn_away_and_linger(
        std::move(stream),
        fmt::format("it has {} connections ({})", limit,
                    limit < site_.limits.connections ? "ulimit -n" : "--max-connections"));
    return {};
  }
  Status opened = open(stream);
  if (!opened.ok()) turn_away_and_linger(std::move(stream), opened.error().message);
  return opened;
}

void Server::turn_away_and_linger(std::unique_ptr<ByteStream> stream, std::string_view reason) {
  turn_away(site_, *stream, reason);
  stream->finish_writing();
  if (turned_away_.size() == kMostTurnedAway) turned_away_.erase(turned_away_.begin());
  turned_away_.push_back({std::move(stream), site_.runtime.now() + kLinger});
}

// In the acceptor's task, since there may be no memory for another.
void Server::drain_turned_away() {
  constexpr int kReadsInATurn = 64;
  std::array<std::byte, 16384> unread;
  std::erase_if(turned_away_, [&](const TurnedAway& client) {
    const Wait now = site_.runtime.within(0s, "a refused client to close");
    Status read;
    for (int round = 0; round < kReadsInATurn && read.ok(); ++round) {
      read = client.stream->read_some(unread, now).status();
    }
    return read.is(ErrorCode::closed) || now.deadline >= client.until;
  });
}

size_t Server::most_connections() const {
  const uint64_t descriptors = site_.runtime.descriptor_limit();
  return std::min(site_.limits.connections,
                  descriptors - std::min(kDescriptorsKeptBack, descriptors * 3 / 4));
}

// At the limit, the connection that has been idle for longest gives way.
bool Server::make_room(size_t limit) {
  Runtime& runtime = site_.runtime;
  for (bool others_have_run = false;; others_have_run = true) {
    connections_.remove_if(
        [](const Connection& connection) { return connection.task->finished(); });
    if (connections_.size() < limit) return true;
    if (!others_have_run) {
      // Those that have only just come first read what they were sent.
      runtime.sleep(runtime.within(100us, "connections to read"));
      continue;
    }
    Connection& idlest = *std::ranges::min_element(
        connections_, {}, [](const Connection& one) { return one.occupation.idle_since; });
    if (idlest.occupation.idle_since > runtime.now()) return false;
    if (idlest.stream) idlest.stream->shutdown();
    // Its descriptor is free once its task has ended.
    if (!idlest.task->join(runtime.within(100ms, "an idle connection to close")).ok()) return true;
  }
}

// Takes the stream if it succeeds.
Status Server::open(std::unique_ptr<ByteStream>& stream) {
  std::list<Connection> added(1);
  Connection& connection = added.front();
  const auto serve = [this, &connection] {
    const Status served = catch_exceptions(
        [&] { serve_connection(site_, *connection.stream, connection.occupation); });
    connection.stream.reset();
    if (served.ok()) return;
    (void)catch_exceptions([&] {
      site_.runtime.log(LogLevel::warning, "connection_cut",
                        served.error().within("a connection was cut").message,
                        fields_of(served.error()));
    });
  };
  VARVE_TRY(catch_exceptions([&]() -> Status {
    VARVE_ASSIGN(connection.task, site_.runtime.spawn("http connection", serve));
    return {};
  }));
  connection.stream = std::move(stream);
  connections_.splice(connections_.end(), added);
  return {};
}

}  // namespace varve::http

// An HTTP/1.1 server on the seam's sockets, which knows nothing of the routes. Server owns the
// connections, and gives each a task. connection.cpp parses requests on that task, within the
// limits in connection.h, and calls the handler with an Exchange (exchange.h) for each.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "server/http/connection.h"

namespace varve::http {

// Accepts connections, and gives each a task in which the handler runs.
class Server {
 public:
  Server(Runtime& runtime, Listener& listener, Limits limits, Handler handler);
  // Cuts every connection, and waits for the handlers to notice.
  ~Server();

  Status start();
  // Stops listening, and lets responses that are under way finish until the deadline.
  void close(Wait wait);
  uint64_t body_bytes_held() const { return site_.body_bytes_held; }

 private:
  struct Connection {
    std::unique_ptr<ByteStream> stream;
    Occupation occupation;
    std::unique_ptr<Task> task;
  };

  // Its client may still be sending, and would get a reset in place of the 503 if it were closed.
  struct TurnedAway {
    std::unique_ptr<ByteStream> stream;
    Instant until;
  };

  void accept_connections();
  Status accept_one();
  void turn_away_and_linger(std::unique_ptr<ByteStream> stream, std::string_view reason);
  void drain_turned_away();
  size_t most_connections() const;
  bool make_room(size_t limit);
  Status open(std::unique_ptr<ByteStream>& stream);

  Site site_;
  Listener& listener_;
  std::list<Connection> connections_;    // oldest first
  std::vector<TurnedAway> turned_away_;  // the same
  std::unique_ptr<Task> acceptor_;
};

}  // namespace varve::http

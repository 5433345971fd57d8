#pragma once

#include <list>
#include <memory>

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

  void accept_connections();
  Status accept_one();
  size_t most_connections() const;
  bool make_room(size_t limit);
  Status open(std::unique_ptr<ByteStream>& stream);

  Site site_;
  Listener& listener_;
  std::list<Connection> connections_;  // oldest first
  std::unique_ptr<Task> acceptor_;
};

}  // namespace varve::http

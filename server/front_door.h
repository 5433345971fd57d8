// The HTTP server, from before there is a model to serve. It answers /health while the model is
// pulled and while its header is read, which takes minutes on a slow disk.
#pragma once

#include "engine/protocol/server_options.h"
#include "server/http/http_server.h"

namespace varve {

namespace api {
struct Service;
}

class FrontDoor {
 public:
  // What is happening, until there is a service.
  enum class Stage {
    reading_header,  // requests wait
    pulling,         // they get 503
    given_up,        // the same
  };

  // Takes the port, and starts to accept connections.
  static Result<std::unique_ptr<FrontDoor>> open(Runtime& runtime, const ServerOptions& options);

  uint16_t port() const { return listener_->port(); }
  http::Server& http() { return http_; }
  // Runs `work` off the thread that serves. If it fails, the door is closed.
  Status prepare(Stage stage, const std::function<Status()>& work);
  // From now on requests go to its routes. It must outlive this.
  void open_to(api::Service& service);

 private:
  FrontDoor(Runtime& runtime, const ServerOptions& options, std::unique_ptr<Listener> listener);

  void handle(http::Exchange& exchange);

  Runtime& runtime_;
  api::Service* service_ = nullptr;
  Stage stage_ = Stage::reading_header;
  std::unique_ptr<Listener> listener_;
  http::Server http_;
};

}  // namespace varve

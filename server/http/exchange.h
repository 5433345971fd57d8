#pragma once

#include <functional>
#include <string_view>

#include "engine/runtime/status.h"
#include "server/http/message.h"

namespace varve::http {

// One request and its response. A handler gets it when the header has arrived, so that it can
// refuse a request without taking in its body.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const Request& request() const = 0;
  // Fills Request::body. After an error the client has been answered, or has gone.
  virtual Status read_body() = 0;
  // Goes into whichever response follows.
  virtual void add_header(Header header) = 0;

  // Either one whole response...
  virtual void respond(const Response& response) = 0;
  // ...or a stream of server-sent events. Writing fails once the client has gone or has stopped
  // reading. A stream that is not ended is cut, so that the client cannot take it for complete.
  virtual Status begin_stream() = 0;
  virtual Status write(std::string_view bytes) = 0;
  virtual void end_stream() = 0;

  // Does not wait.
  virtual bool client_gone() = 0;
};

using Handler = std::function<void(Exchange&)>;

}  // namespace varve::http

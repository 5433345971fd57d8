#pragma once

#include <functional>
#include <string_view>

#include "engine/seam/status.h"
#include "server/http/message.h"

namespace varve::http {

// One request and its response. A handler gets it when the header has arrived, so that it can
// refuse a request without taking in its body.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const Request& request() const = 0;
  // Fills Request::body, decompressed, within the server's limit and within `most_bytes`. After an
  // error the client has been answered, or has gone.
  virtual Status read_body(uint64_t most_bytes) = 0;
  Status read_body() { return read_body(UINT64_MAX); }
  // Goes into whichever response follows.
  virtual void add_header(Header header) = 0;

  // Either one whole response...
  virtual void respond(const Response& response) = 0;
  // ...or a stream of server-sent events. Writing fails once the client has gone or has stopped
  // reading. A stream that is not ended is cut, so that the client cannot take it for complete.
  virtual Status begin_stream() = 0;
  virtual Status write(std::string_view bytes) = 0;
  virtual void end_stream() = 0;

  // After an exception: logs it, and answers with it unless a response has begun.
  virtual void fail(const Error& error) = 0;

  // Does not wait. A client that has only finished writing is still there.
  virtual bool client_gone() = 0;
};

// An exception that leaves it goes to Exchange::fail(), and ends that request alone.
using Handler = std::function<void(Exchange&)>;

}  // namespace varve::http

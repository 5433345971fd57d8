#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/seam/streams.h"
#include "sim/scenario/scenario.h"

namespace varve::sim {

// A POST if there is a body, otherwise a GET.
std::string http_request(std::string_view path, std::string_view body = "", int64_t key = 0);
// The same POST, compressed, in chunks and with a trailer.
std::string reframed(std::string_view request);
// The same request as another kind of client writes it.
std::string framed(std::string request, Framing framing);
// One of the requests that no server should accept.
std::string malformed_request(uint64_t choice);

// One response, as far as it has arrived.
class HttpResponse {
 public:
  HttpResponse();
  ~HttpResponse();

  // Reads once. invalid_input if the bytes are not HTTP, or go on after the response.
  Status read_from(ByteStream& stream, Wait wait);

  // For the response to HEAD.
  void expect_no_body();

  bool complete() const;
  bool may_continue() const { return may_continue_; }  // "100 Continue" has come
  bool ends_with_its_connection() const;
  int status() const;  // 0 until the header is there
  std::string header(std::string_view name) const;
  const std::string& body() const;
  bool keeps_alive() const;

 private:
  struct Parser;
  std::unique_ptr<Parser> parser_;
  std::string unparsed_;
  bool may_continue_ = false;
};

}  // namespace varve::sim

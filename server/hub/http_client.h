#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "engine/runtime/status.h"

namespace varve::hub {

struct HttpRequest {
  std::string url;
  std::string bearer_token;
  uint64_t first_byte = 0;  // above 0, it asks for the range from there on
};

struct HttpResponse {
  int status = 0;
  std::string redirect_url;  // absolute
  std::string link;          // the header of that name
  std::string content_range;
};

// Gets the pieces of a successful response's body. Its error ends the transfer, and is returned.
using BodyHandler = std::function<Status(const HttpResponse&, std::string_view piece)>;

class HttpClient {
 public:
  virtual ~HttpClient() = default;

  // Follows no redirect. A failure that may pass is `closed` or `timed_out`.
  virtual Result<HttpResponse> get(const HttpRequest& request, const BodyHandler& on_body) = 0;
};

}  // namespace varve::hub

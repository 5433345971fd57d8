#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace varve::http {

struct Header {
  std::string name;
  std::string value;
};

struct Request {
  std::string method;
  std::string path;
  std::string query;            // without the '?'
  std::vector<Header> headers;  // names in lower case
  std::string body;             // empty before Exchange::read_body
  std::string peer;             // the client's address

  // `name` is in lower case.
  std::optional<std::string_view> header(std::string_view name) const;
  // As written: percent escapes are not decoded.
  std::optional<std::string_view> parameter(std::string_view name) const;
};

struct Response {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<Header> headers;
};

// One server-sent event. `data` has no line break.
std::string server_sent_event(std::string_view data, std::string_view name = "");

// "http://[::1]:8080"
std::string base_url(std::string_view host, int64_t port);

std::string lower_case(std::string_view text);

}  // namespace varve::http

#include "sim/clients/http_response.h"

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace varve::sim {

namespace http = boost::beast::http;

std::string http_request(std::string_view path, std::string_view body) {
  if (body.empty()) return fmt::format("GET {} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n", path);
  return fmt::format(
      "POST {} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
      "Content-Length: {}\r\n\r\n{}",
      path, body.size(), body);
}

struct HttpResponse::Parser : http::response_parser<http::string_body> {};

HttpResponse::HttpResponse() : parser_(std::make_unique<Parser>()) {
  parser_->eager(true);
  parser_->body_limit(uint64_t{1} << 30);
}

HttpResponse::~HttpResponse() = default;

Status HttpResponse::read_from(ByteStream& stream, Wait wait) {
  std::array<char, 4096> buffer;
  VARVE_ASSIGN(const size_t count,
               stream.read_some(std::as_writable_bytes(std::span(buffer)), wait));
  unparsed_.append(buffer.data(), count);
  boost::beast::error_code error;
  while (!unparsed_.empty() && !complete() && !error) {
    unparsed_.erase(0, parser_->put(boost::asio::buffer(unparsed_), error));
  }
  if (error && error != http::error::need_more) {
    return Error{ErrorCode::invalid_input, "not HTTP: " + error.message()};
  }
  if (complete() && !unparsed_.empty()) {
    return Error{ErrorCode::invalid_input, "bytes follow the response"};
  }
  return {};
}

bool HttpResponse::complete() const { return parser_->is_done(); }

int HttpResponse::status() const {
  return parser_->is_header_done() ? static_cast<int>(parser_->get().result_int()) : 0;
}

std::string HttpResponse::header(std::string_view name) const {
  return parser_->is_header_done() ? std::string(parser_->get()[{name.data(), name.size()}]) : "";
}

const std::string& HttpResponse::body() const { return parser_->get().body(); }

bool HttpResponse::keeps_alive() const { return complete() && parser_->keep_alive(); }

}  // namespace varve::sim

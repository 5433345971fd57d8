#include "sim/clients/http_response.h"

#include <zlib.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

namespace varve::sim {

namespace http = boost::beast::http;

std::string http_request(std::string_view path, std::string_view body, int64_t key) {
  const std::string head =
      fmt::format("{} HTTP/1.1\r\nHost: 127.0.0.1\r\nX-Api-Key: {}", path, api_key(key));
  if (body.empty()) return fmt::format("GET {}\r\n\r\n", head);
  return fmt::format("POST {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n{}",
                     head, body.size(), body);
}

std::string reframed(std::string_view request) {
  constexpr size_t kChunkBytes = 100;
  const std::string_view body = request.substr(request.find("\r\n\r\n") + 4);
  uLongf size = compressBound(body.size());
  std::string packed(size, '\0');
  // Stored, since what zlib makes of the same text differs between its versions.
  compress2(reinterpret_cast<Bytef*>(packed.data()), &size,
            reinterpret_cast<const Bytef*>(body.data()), body.size(), Z_NO_COMPRESSION);
  packed.resize(size);
  std::string framed(request.substr(0, request.find("Content-Length")));
  framed += "Content-Encoding: deflate\r\nTransfer-Encoding: chunked\r\n\r\n";
  for (size_t start = 0; start < packed.size(); start += kChunkBytes) {
    const std::string chunk = packed.substr(start, kChunkBytes);
    framed += fmt::format("{:x};note=1\r\n{}\r\n", chunk.size(), chunk);
  }
  return framed + "0\r\nX-Api-Key: not this one\r\n\r\n";
}

std::string framed(std::string request, Framing framing) {
  const auto replace = [&](std::string_view from, std::string_view to) {
    request.replace(request.find(from), from.size(), to);
  };
  if (framing == Framing::sdk) {
    replace(" HTTP/1.1", "/?beta=true HTTP/1.1");
    replace("X-Api-Key: ", "authorization:  Bearer ");
    request += "\r\n";
  } else if (framing == Framing::curl) {
    replace("Host:", "Expect: 100-continue\r\nConnection: close\r\nHost:");
  } else if (framing == Framing::proxy) {
    replace("HTTP/1.1", "HTTP/1.0");
  }
  return request;
}

std::string malformed_request(uint64_t choice) {
  const std::string chunked = "Transfer-Encoding: chunked\r\n\r\n";
  const std::string field = "X: " + std::string(66000, 'x') + "\r\n\r\n";
  const std::array<std::string, 6> endings = {
      field,
      chunked + "2\r\n{}\r\n0\r\n" + field,
      chunked + "zz\r\n",
      "Content-Length: 99999999999\r\n\r\n",
      "Content-Encoding: gzip\r\nContent-Length: 2\r\n\r\n{}",
      "Content-Encoding: br\r\nContent-Length: 2\r\n\r\n{}"};
  const std::string start = http_request("/v1/chat/completions", "{}");
  return start.substr(0, start.find("Content-Length")) + endings[choice % endings.size()];
}

struct HttpResponse::Parser : http::response_parser<http::string_body> {
  Parser() {
    eager(true);
    body_limit(uint64_t{1} << 30);
  }
};

HttpResponse::HttpResponse() : parser_(std::make_unique<Parser>()) {}

HttpResponse::~HttpResponse() = default;

Status HttpResponse::read_from(ByteStream& stream, Wait wait) {
  std::array<char, 4096> buffer;
  VARVE_ASSIGN(const size_t count,
               stream.read_some(std::as_writable_bytes(std::span(buffer)), wait));
  unparsed_.append(buffer.data(), count);
  boost::beast::error_code error;
  while (!unparsed_.empty() && !complete() && !error) {
    unparsed_.erase(0, parser_->put(boost::asio::buffer(unparsed_), error));
    if (complete() && status() == 100) {
      may_continue_ = true;
      parser_ = std::make_unique<Parser>();
    }
  }
  if (error && error != http::error::need_more) {
    return Error{ErrorCode::invalid_input, "not HTTP: " + error.message()};
  }
  if (complete() && !unparsed_.empty()) {
    return Error{ErrorCode::invalid_input, "bytes follow the response"};
  }
  return {};
}

void HttpResponse::expect_no_body() { parser_->skip(true); }

bool HttpResponse::ends_with_its_connection() const { return status() != 0 && parser_->need_eof(); }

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

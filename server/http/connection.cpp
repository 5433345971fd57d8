#include "server/http/connection.h"

#include <array>
#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/serializer.hpp>
#include <boost/beast/http/string_body.hpp>

namespace varve::http {
namespace {

namespace beast = boost::beast;
using Field = beast::http::field;
using ParseError = beast::http::error;
using Head = beast::http::response<beast::http::empty_body>;

// Closing with bytes unread would reset the connection, and could take the response with it.
constexpr Duration kLinger = 5s;

std::string serialize(const Head& head) {
  std::string bytes;
  beast::http::response_serializer<beast::http::empty_body> serializer(head);
  serializer.split(true);
  beast::error_code error;
  serializer.next(error, [&](beast::error_code& /*error*/, const auto& buffers) {
    bytes = beast::buffers_to_string(buffers);
  });
  return bytes;
}

// `message` needs no escaping. Both OpenAI's and Anthropic's clients read this shape.
Response refusal(int status, std::string_view message) {
  Response response{.status = status};
  response.body =
      fmt::format(R"({{"type":"error","error":{{"type":"{}","message":"{}"}}}})",
                  status == 503 ? "overloaded_error" : "invalid_request_error", message);
  if (status == 503) response.headers.push_back({"Retry-After", "1"});
  return response;
}

// The bytes that a client has sent and no request has used yet.
struct Input {
  ByteStream& stream;
  std::string bytes;

  Status fill(Wait wait) {
    std::array<char, 16384> chunk;
    VARVE_ASSIGN(const size_t count,
                 stream.read_some(std::as_writable_bytes(std::span(chunk)), wait));
    bytes.append(chunk.data(), count);
    return {};
  }
};

class BeastExchange final : public Exchange {
 public:
  BeastExchange(Site& site, Input& input) : site_(site), input_(input) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(site.limits.body_bytes);
  }
  ~BeastExchange() override { site_.body_bytes_held -= body_bytes_; }

  Status read_header() {
    const Wait wait = client_wait("a request's header");
    while (!parser_.is_header_done()) VARVE_TRY(parse_some(wait));
    const auto& message = parser_.get();
    const std::string target(message.target());
    const size_t mark = target.find('?');
    request_.method = std::string(message.method_string());
    request_.path = target.substr(0, mark);
    if (mark != std::string::npos) request_.query = target.substr(mark + 1);
    for (const auto& field : message) {
      request_.headers.push_back(
          {lower_case(std::string(field.name_string())), std::string(field.value())});
    }
    return {};
  }

  const Request& request() const override { return request_; }

  Status read_body() override {
    if (!parser_.is_done() &&
        lower_case(request_.header("expect").value_or("")) == "100-continue") {
      VARVE_TRY(send("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    const Wait first = client_wait("a request's body");
    std::string& body = parser_.get().body();
    parser_.eager(true);
    while (!parser_.is_done()) {
      const std::chrono::seconds earned(body.size() / kMinBodyBytesPerSecond);
      VARVE_TRY(parse_some({first.what, first.deadline + earned}));
      site_.body_bytes_held += body.size() - std::exchange(body_bytes_, body.size());
      if (site_.body_bytes_held > kLargestBodiesAtOnce * site_.limits.body_bytes) {
        return refuse(503, "the server is overloaded with large requests");
      }
    }
    request_.body = std::move(body);
    return {};
  }

  void add_header(Header header) override { extra_headers_.push_back(std::move(header)); }

  void respond(const Response& response) override {
    Head head = make_head(response);
    if (response.status != 204) head.content_length(response.body.size());
    answered_ = send(serialize(head) + (request_.method == "HEAD" ? "" : response.body)).ok();
  }

  Status begin_stream() override {
    // The second header tells a proxy not to hold events back.
    Head head =
        make_head({.content_type = "text/event-stream",
                   .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}});
    chunked_ = parser_.get().version() >= 11;
    keep_alive_ = keep_alive_ && chunked_;
    head.keep_alive(keep_alive_);
    head.chunked(chunked_);
    return send(serialize(head));
  }

  Status write(std::string_view bytes) override {
    if (bytes.empty()) return failure_;
    return chunked_ ? send(fmt::format("{:x}\r\n{}\r\n", bytes.size(), bytes)) : send(bytes);
  }

  void end_stream() override { answered_ = send(chunked_ ? "0\r\n\r\n" : "").ok(); }

  bool client_gone() override {
    // What arrives is the next request, kept for its turn.
    while (failure_.ok() && input_.bytes.size() < kMaxHeaderBytes) {
      const Status read = input_.fill(site_.runtime.within(0s, "a sign that the client has left"));
      if (read.is(ErrorCode::timed_out)) break;
      failure_ = read;
    }
    return !failure_.ok();
  }

  bool can_take_another() const { return answered_ && keep_alive_; }
  bool left_bytes_unread() const { return answered_ && !parser_.is_done(); }

 private:
  Wait client_wait(std::string_view what) {
    return site_.runtime.within(site_.limits.client_timeout, what);
  }

  Status parse_some(Wait wait) {
    if (!input_.bytes.empty()) {
      beast::error_code error;
      input_.bytes.erase(0, parser_.put(boost::asio::buffer(input_.bytes), error));
      if (!error) return {};
      if (error == ParseError::body_limit) {
        return refuse(413, fmt::format("the body is larger than {} MiB (--max-body-mib)",
                                       site_.limits.body_bytes / kMiB));
      }
      const bool incomplete = error == ParseError::need_more;
      if (error == ParseError::header_limit ||
          (incomplete && input_.bytes.size() > kMaxHeaderBytes)) {
        return refuse(431, fmt::format("the header is larger than {} KiB", kMaxHeaderBytes >> 10));
      }
      if (!incomplete) return refuse(400, "this is not valid HTTP: " + error.message());
    }
    Status read = input_.fill(wait);
    return read.is(ErrorCode::timed_out) ? refuse(408, wait_expired(wait).message) : read;
  }

  Error refuse(int status, std::string message) {
    refused_ = true;
    respond(refusal(status, message));
    return {ErrorCode::invalid_input, std::move(message)};
  }

  Head make_head(const Response& response) {
    keep_alive_ = !refused_ && !site_.closing && parser_.is_done() && parser_.keep_alive();
    Head head;
    head.result(response.status);
    if (!response.content_type.empty()) head.set(Field::content_type, response.content_type);
    for (const Header& header : extra_headers_) head.set(header.name, header.value);
    for (const Header& header : response.headers) head.set(header.name, header.value);
    head.keep_alive(keep_alive_);
    return head;
  }

  Status send(std::string_view bytes) {
    if (failure_.ok()) {
      failure_ = write_all(input_.stream, bytes_of(bytes), client_wait("the client to read"));
    }
    return failure_;
  }

  Site& site_;
  Input& input_;
  beast::http::request_parser<beast::http::string_body> parser_;
  Request request_;
  std::vector<Header> extra_headers_;
  Status failure_;
  uint64_t body_bytes_ = 0;
  bool refused_ = false;
  bool chunked_ = false;
  bool keep_alive_ = false;
  bool answered_ = false;
};

void linger(Runtime& runtime, Input& input) {
  const Wait wait = runtime.within(kLinger, "a refused client to close");
  while (runtime.now() < wait.deadline && input.fill(wait).ok()) input.bytes.clear();
}

// False if the connection is to be closed.
bool serve_request(Site& site, Input& input) {
  const auto exchange = std::make_unique<BeastExchange>(site, input);
  if (exchange->read_header().ok()) site.handler(*exchange);
  if (exchange->left_bytes_unread()) linger(site.runtime, input);
  return exchange->can_take_another();
}

}  // namespace

void serve_connection(Site& site, ByteStream& stream, bool& idle) {
  Input input{stream};
  do {
    idle = true;
    if (input.bytes.empty() && !input.fill(site.runtime.within(kKeepAlive, "a request")).ok()) {
      return;
    }
    idle = false;
  } while (serve_request(site, input) && !site.closing);
}

void turn_away(Site& site, ByteStream& stream) {
  Site impatient{site.runtime, {.client_timeout = 0s}};
  Input input{stream};
  const std::string message =
      fmt::format("the server is overloaded: it has {} connections (--max-connections)",
                  site.limits.connections);
  BeastExchange exchange(impatient, input);
  exchange.respond(refusal(503, message));
  (void)exchange.client_gone();  // takes in what has arrived, so that closing does not reset
}

}  // namespace varve::http

#include "server/front_door.h"

#include "engine/seam/exceptions.h"
#include "server/api/access.h"
#include "server/api/errors.h"
#include "server/api/routes.h"

namespace varve {
namespace {

using Stage = FrontDoor::Stage;

std::string_view describe(Stage stage) {
  if (stage == Stage::pulling) return "the model is still being downloaded or converted";
  return stage == Stage::given_up ? "the server could not start; see its log"
                                  : "the model's header is being read";
}

// It says nothing of the model, so it needs no key.
http::Response early_response(Stage stage, std::string_view path) {
  constexpr int kRetryAfterSeconds = 10;
  http::Response response = api::error_response(
      {503, "unavailable", fmt::format("server error: {}", describe(stage)), kRetryAfterSeconds});
  if (path != "/health") return response;
  response.body = fmt::format(
      R"({{"status":"{}","service":"varve","loaded":false,"loading":null,"detail":"{}",)"
      R"("engine":{{"pid":null,"device":"","restarts":0}},"requests":{{"running":0,"queued":0}},)"
      R"("request_body_bytes":0,"last_failure":null}})",
      stage == Stage::pulling ? "pulling" : "loading", describe(stage));
  return response;
}

}  // namespace

Result<std::unique_ptr<FrontDoor>> FrontDoor::open(Runtime& runtime, const ServerOptions& options) {
  VARVE_TRY(api::check_exposure(options));
  VARVE_ASSIGN(auto listener, runtime.listen(options.host, static_cast<uint16_t>(options.port)));
  std::unique_ptr<FrontDoor> door(new FrontDoor(runtime, options, std::move(listener)));
  VARVE_TRY(door->http_.start());
  return door;
}

FrontDoor::FrontDoor(Runtime& runtime, const ServerOptions& options,
                     std::unique_ptr<Listener> listener)
    : runtime_(runtime),
      listener_(std::move(listener)),
      http_(runtime, *listener_,
            {.body_bytes = static_cast<uint64_t>(options.max_body_mib) * kMiB,
             .connections = static_cast<size_t>(options.max_connections),
             .client_timeout = from_seconds(options.client_timeout_s)},
            std::bind_front(&FrontDoor::handle, this)) {}

Status FrontDoor::prepare(Stage stage, const std::function<Status()>& work) {
  stage_ = stage;
  Status done;
  runtime_.offload(describe(stage), [&] { done = catch_exceptions(work); });
  stage_ = done.ok() ? Stage::reading_header : Stage::given_up;
  if (!done.ok()) http_.close(runtime_.within(1s, "clients to be told"));
  return done;
}

void FrontDoor::open_to(api::Service& service) {
  service.http = &http_;
  service_ = &service;
}

void FrontDoor::handle(http::Exchange& exchange) {
  constexpr Duration kPatience = 10min;
  const std::string& path = exchange.request().path;
  const Instant deadline = runtime_.now() + kPatience;
  while (service_ == nullptr) {
    if (path == "/health" || stage_ != Stage::reading_header || runtime_.now() >= deadline) {
      return exchange.respond(early_response(stage_, path));
    }
    runtime_.sleep(runtime_.within(20ms, "the model's header to be read"));
    if (exchange.client_gone()) return;
  }
  api::route(*service_, exchange);
}

}  // namespace varve

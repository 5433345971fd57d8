#include "server/api/routes.h"

#include "server/api/access.h"
#include "server/api/errors.h"
#include "server/api/json.h"
#include "server/api/status_json.h"

namespace varve::api {
namespace {

using supervisor::Phase;

// The supervisor's own deadlines bound each phase. False if the client has gone.
template <class Predicate>
bool wait_until(Service& service, http::Exchange& exchange, Predicate settled) {
  while (!settled()) {
    service.supervisor.wait_for_phase_change(service.runtime.within(1s, "the engine's next phase"));
    if (exchange.client_gone()) return false;
  }
  return true;
}

http::Response unavailable(const Service& service) {
  return error_response({503, "unavailable", service.supervisor.health().detail, 5});
}

}  // namespace

void load_model(Service& service, http::Exchange& exchange) {
  const supervisor::State& state = service.supervisor.state();
  const Instant asked = service.runtime.now();
  service.supervisor.load(/*at_start_up=*/false);
  const auto settled = [&] {
    const bool failed = state.last_failure && state.last_failure->time >= asked;
    return failed || state.phase == Phase::ready || state.phase == Phase::undead ||
           state.phase == Phase::finished || state.drain_deadline || !state.wanted;
  };
  if (!wait_until(service, exchange, settled)) return;
  exchange.respond(state.phase == Phase::ready ? http::Response{.body = R"({"loaded":true})"}
                                               : unavailable(service));
}

void unload_model(Service& service, http::Exchange& exchange) {
  const supervisor::State& state = service.supervisor.state();
  service.runtime.log(
      LogLevel::info, "unload_asked",
      describe_client(service.options.server, exchange.request()) + " asks to unload the model",
      {{"client", describe_client(service.options.server, exchange.request())}});
  service.supervisor.unload();
  const auto settled = [&] {
    return state.wanted || state.phase == Phase::undead || !service.supervisor.engine_pid();
  };
  if (!wait_until(service, exchange, settled)) return;
  if (state.wanted) {
    exchange.respond(error_response({409, "busy", "the model is in use"}));
  } else {
    exchange.respond(state.phase == Phase::undead ? unavailable(service)
                                                  : http::Response{.body = R"({"loaded":false})"});
  }
}

void reserve_vram(Service& service, http::Exchange& exchange) {
  constexpr Duration kPatience = 5s;
  int64_t mib = 0;
  const Status read = read_json(exchange.request().body, [&](const Field& body) {
    mib = body["reserve_mib"].integer(0, 1 << 24).value_or(service.options.engine.vram_reserve_mib);
  });
  if (!read.ok()) return exchange.respond(error_response(bad_request(read.error())));
  if (is_loaded(service) && gauges_now(service).experts == 0) {
    return exchange.respond(error_response(
        {409, "no_expert_cache", "this model has no experts in VRAM to give back; try /unload"}));
  }
  const uint64_t bytes = mib * kMiB;
  service.supervisor.keep_vram_free(bytes);
  // The caller is about to start a program that needs the memory.
  const auto is_free = [&] {
    return !is_loaded(service) || gauges_now(service).vram_free_bytes >= bytes;
  };
  const Instant deadline = service.runtime.now() + kPatience;
  // An idle engine's gauges are as old as its last work, until it has read this message.
  do {
    service.runtime.sleep(service.runtime.within(50ms, "the expert cache to shrink"));
  } while (!is_free() && service.runtime.now() < deadline);
  exchange.respond({.body = to_text({{"reserve_mib", mib},
                                     {"reached", is_free()},
                                     {"vram", vram_json(service)},
                                     {"experts", experts_json(service)}})});
}

}  // namespace varve::api

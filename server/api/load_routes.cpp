#include "server/api/load_routes.h"

#include "server/api/access.h"
#include "server/api/errors.h"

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

}  // namespace varve::api

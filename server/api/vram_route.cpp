#include "server/api/vram_route.h"

#include "server/api/errors.h"
#include "server/api/json.h"
#include "server/api/status_json.h"

namespace varve::api {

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

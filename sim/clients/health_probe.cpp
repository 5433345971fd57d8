#include "sim/clients/health_probe.h"

#include "sim/clients/apis.h"
#include "sim/clients/http_response.h"

namespace varve::sim {

HealthReading ask_health(const Outside& outside, Line& line) {
  const bool is_open = line.open(outside);
  HealthReading reading{
      .server = line.server, .connected = line.connected, .asked = outside.time()};
  if (!is_open) return reading;
  const Wait wait = outside.runtime.within(5s, "/health");
  HttpResponse response;
  Status status = write_all(*line.stream, bytes_of(http_request("/health")), wait);
  while (status.ok() && !response.complete()) status = response.read_from(*line.stream, wait);
  if (!response.keeps_alive()) line.stream.reset();
  if (!status.ok()) return reading;
  reading.answered = outside.time();
  reading.code = response.status();
  read_health(response.body(), reading);
  return reading;
}

}  // namespace varve::sim

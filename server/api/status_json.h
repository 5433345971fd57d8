#pragma once

#include "server/api/json.h"
#include "server/api/service.h"

// Parts that several status routes share.
namespace varve::api {

struct QueueCounts {
  int64_t running = 0;
  int64_t queued = 0;
};

QueueCounts queue_counts(const Service& service);
// The requests that the engine has started, oldest first.
std::vector<const supervisor::JobFigures*> running_jobs(const Service& service);
bool is_loaded(const Service& service);
// All 0 unless an engine is ready.
wire::Gauges gauges_now(const Service& service);
int64_t unix_seconds(const Service& service, Instant time);

// Of all requests together, over the last seconds; 0 unless one is generating.
double tokens_per_second(const Service& service);
// For the routes under /debug.
int64_t incident_id(const Service& service, const supervisor::Failure& failure);

Json engine_json(const Service& service);
// Null unless an engine is reading its weights.
Json loading_json(const Service& service);
Json queue_json(const Service& service);
Json failure_json(const Service& service, const supervisor::Failure& failure);
Json memory_json(const Service& service);
// Null without a GPU.
Json vram_json(const Service& service);
// Null without an expert cache.
Json experts_json(const Service& service);

}  // namespace varve::api

#pragma once

#include "server/api/service.h"
#include "server/http/message.h"

// These answer from what the server knows, and never wait for the engine.
namespace varve::api {

http::Response get_health(Service& service, const http::Request& request);
http::Response get_models(Service& service, const http::Request& request);
http::Response get_status(Service& service, const http::Request& request);
// Strata's /status: whether it is busy, and with what.
http::Response get_activity(Service& service, const http::Request& request);
http::Response get_slots(Service& service, const http::Request& request);
http::Response get_props(Service& service, const http::Request& request);

// Strata's JSON, unless the query or the Accept header asks for Prometheus's text.
http::Response get_metrics(Service& service, const http::Request& request);
http::Response get_prometheus_metrics(Service& service, const http::Request& request);

}  // namespace varve::api

#pragma once

#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

// The server's HTTP handler: checks access, and hands the request to its route.
void route(Service& service, http::Exchange& exchange);

}  // namespace varve::api

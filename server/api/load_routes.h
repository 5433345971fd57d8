#pragma once

#include "server/api/service.h"
#include "server/http/exchange.h"

// Each answers when it has taken effect, or when it is clear that it will not.
namespace varve::api {

void load_model(Service& service, http::Exchange& exchange);
void unload_model(Service& service, http::Exchange& exchange);

}  // namespace varve::api

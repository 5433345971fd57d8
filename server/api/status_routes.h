#pragma once

#include "server/api/service.h"
#include "server/http/message.h"

// These answer from what the server knows, and never wait for the engine.
namespace varve::api {

http::Response get_health(Service& service, const http::Request& request);
http::Response get_models(Service& service, const http::Request& request);

}  // namespace varve::api

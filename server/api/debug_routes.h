#pragma once

#include "server/api/service.h"
#include "server/http/message.h"

namespace varve::api {

http::Response get_recording(Service& service, const http::Request& request);
// These two take ?incident=ID, with an id from /metrics.
http::Response get_timeline(Service& service, const http::Request& request);
http::Response get_report(Service& service, const http::Request& request);

}  // namespace varve::api

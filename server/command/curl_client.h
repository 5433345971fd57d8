#pragma once

#include <memory>

#include "engine/seam/runtime.h"
#include "server/hub/http_client.h"

namespace varve::hub {

// Blocks the calling thread. A transfer that gets nothing for `stall_s` seconds is `timed_out`.
// Honours SSL_CERT_FILE, CURL_CA_BUNDLE and libcurl's proxy variables.
std::unique_ptr<HttpClient> make_curl_client(Runtime& runtime, int64_t stall_s);

}  // namespace varve::hub

#pragma once

#include <optional>
#include <string_view>

#include "engine/options/server_options.h"
#include "server/api/errors.h"

// Who may use the server.
namespace varve::api {

// Refuses settings that would open the server to a network without saying so.
Status check_exposure(const ServerOptions& options);

// Keeps out web pages, which can reach loopback through a browser: by a name of their own that
// resolves to it (Host), or directly (Origin).
std::optional<ApiError> check_host_and_origin(const ServerOptions& options,
                                              const http::Request& request);
// For a request that has passed that check. Empty unless it comes from another origin.
std::vector<http::Header> cors_headers(const http::Request& request);

// True also when no key is configured.
bool has_valid_key(const ServerOptions& options, const http::Request& request);

}  // namespace varve::api

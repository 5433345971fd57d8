#pragma once

#include <optional>
#include <string_view>

#include "engine/protocol/server_options.h"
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

// Its place among --api-key, from 1; 0 if the request has none of them.
size_t number_of_key(const ServerOptions& options, const http::Request& request);

// True also when no key is configured.
bool has_valid_key(const ServerOptions& options, const http::Request& request);

// For the log, and without the key itself: "API key 2 at 192.168.1.7".
std::string describe_client(const ServerOptions& options, const http::Request& request);

// Whose conversations a request may share: a hash of its key and its `cache_salt`, or empty if it
// has neither. Folders of sessions are named after it.
std::string owner_of(const ServerOptions& options, const http::Request& request,
                     std::string_view cache_salt);

}  // namespace varve::api

#pragma once

#include <string>

#include "server/http/message.h"
#include "server/supervisor/events.h"

namespace varve::api {

struct ApiError {
  int status = 400;
  std::string code;  // "context_length_exceeded"
  std::string message;
  int32_t retry_after_s = 0;
};

Error prompt_too_long(int64_t tokens, int64_t context);
ApiError bad_request(const Error& error);
// For an exception in the server.
ApiError server_failure(const Error& error);
// For a request that was rejected or has failed.
ApiError to_api_error(const supervisor::Ending& ending);

// {"type": "error", "error": {"type", "code", "message", "param"}}, which the clients of OpenAI's
// and of Anthropic's APIs both read.
std::string error_json(const ApiError& error);
http::Response error_response(const ApiError& error);

}  // namespace varve::api

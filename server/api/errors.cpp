#include "server/api/errors.h"

#include "engine/protocol/reasons.h"
#include "server/api/json.h"

namespace varve::api {
namespace {

// Agents compact their history when they read these words.
constexpr std::string_view kTooLong = "prompt is too long";

std::string_view error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 503:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

}  // namespace

// One position of the context is the answer's.
Error prompt_too_long(int64_t tokens, int64_t context) {
  return make_error(ErrorCode::invalid_input, "{}: {} tokens > {} maximum", kTooLong, tokens,
                    context - 1)
      .because(reason::kPromptTooLong);
}

ApiError bad_request(const Error& error) {
  const bool too_long = error.reason == reason::kPromptTooLong;
  return {400, too_long ? "context_length_exceeded" : "invalid_request", error.message};
}

ApiError server_failure(const Error& error) {
  const std::string message = "server error: " + error.message;
  if (error.code == ErrorCode::out_of_memory) return {503, "unavailable", message, 5};
  return {500, "server_error", message};
}

ApiError to_api_error(const supervisor::Ending& ending) {
  const Error& error = ending.error;
  if (error.code == ErrorCode::invalid_input) return bad_request(error);
  if (ending.retry_after_s == 0) return {500, "engine_failed", error.message};
  if (error.code == ErrorCode::overloaded) {
    return {503, "overloaded", error.message, ending.retry_after_s};
  }
  // Some agents decide by these words whether to send the request again.
  return {503, "unavailable", "server error: " + error.message, ending.retry_after_s};
}

std::string error_json(const ApiError& error) {
  return to_text({{"type", "error"},
                  {"error",
                   {{"type", error_type(error.status)},
                    {"code", error.code},
                    {"message", error.message},
                    {"param", nullptr}}}});
}

http::Response error_response(const ApiError& error) {
  http::Response response{.status = error.status, .body = error_json(error)};
  if (error.retry_after_s > 0) {
    response.headers.push_back({"Retry-After", std::to_string(error.retry_after_s)});
  }
  return response;
}

}  // namespace varve::api

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sim/checkers/history.h"

// The APIs from a client's side. Responses are held to what the official SDKs demand of them.
namespace varve::sim {

struct Question {
  const Client& client;
  std::string_view system;
  const std::vector<Exchange>& past;
  std::string_view text;
  int64_t max_tokens;
  int64_t picture = 0;
  int32_t end_token = 0;
};

struct Choice {
  int64_t index = 0;
  int64_t of = 1;
};

// As HTTP bytes.
std::string write_request(const Question& question);

// A streamed `body` may stop anywhere unless it is `complete`. Reads one of its answers.
// `piece_ends` gets the offsets in it at which that answer grew.
Reply read_reply(Api api, bool streamed, bool complete, std::string_view body, Choice choice = {},
                 std::vector<size_t>* piece_ends = nullptr);
// The body of a response whose status is not 200.
Reply read_refusal(std::string_view body);
// Fills in `status` and `requests`, if the body is well-formed.
void read_health(std::string_view body, HealthReading& reading);

}  // namespace varve::sim

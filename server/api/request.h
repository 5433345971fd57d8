#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/wire/messages.h"
#include "server/api/json.h"
#include "server/chat/conversation.h"

namespace varve::api {

inline constexpr size_t kMaxStopStrings = 16;
inline constexpr size_t kMaxStopBytes = 256;

// What is left unset gets the model's default, and the seed a random number.
struct SamplingRequest {
  std::optional<int64_t> seed;
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<double> min_p;
  std::optional<double> presence_penalty;
  std::optional<double> frequency_penalty;
  std::optional<double> repeat_penalty;
  std::vector<wire::LogitBias> logit_bias;

  wire::Sampling over(wire::Sampling defaults) const;
};

// What the request of every API becomes.
struct GenerationRequest {
  chat::Conversation conversation;
  SamplingRequest sampling;
  std::optional<int64_t> max_tokens;  // cut down to the room that the prompt leaves
  std::vector<std::string> stop_strings;
  std::optional<int32_t> logprobs;  // set: score each token, with this many alternatives
  bool stream = false;
};

// Readers for the fields that the APIs spell alike.
SamplingRequest read_sampling(const Field& body);
std::vector<std::string> read_stop_strings(const Field& stop);
// "none" switches thinking off; any other level switches it on.
void read_effort(const Field& effort, chat::Conversation& conversation);

}  // namespace varve::api

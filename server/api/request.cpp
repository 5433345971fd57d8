#include "server/api/request.h"

#include <algorithm>
#include <map>

#include "engine/options/values.h"

namespace varve::api {
namespace {

std::vector<wire::LogitBias> read_logit_bias(const Field& biases) {
  std::map<wire::TokenId, float> by_token;
  for (const auto& [key, bias] : biases.members()) {
    const Result<int64_t> token = parse_integer(key);
    if (!token.ok() || *token < 0 || *token > INT32_MAX) {
      bias.reject("does not name a token id");
      break;
    }
    by_token[static_cast<wire::TokenId>(*token)] = bias.number(-100, 100).value_or(0);
  }
  std::vector<wire::LogitBias> result;
  result.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) result.push_back({token, bias});
  return result;
}

}  // namespace

wire::Sampling SamplingRequest::over(wire::Sampling defaults) const {
  const auto set = [](auto& field, const auto& given) {
    if (given) field = static_cast<std::remove_reference_t<decltype(field)>>(*given);
  };
  set(defaults.seed, seed);
  set(defaults.temperature, temperature);
  set(defaults.top_k, top_k);
  set(defaults.top_p, top_p);
  set(defaults.min_p, min_p);
  set(defaults.presence_penalty, presence_penalty);
  set(defaults.frequency_penalty, frequency_penalty);
  set(defaults.repeat_penalty, repeat_penalty);
  defaults.logit_bias = logit_bias;
  return defaults;
}

SamplingRequest read_sampling(const Field& body) {
  const Field repeat =
      body["repeat_penalty"].present() ? body["repeat_penalty"] : body["repetition_penalty"];
  SamplingRequest sampling{.seed = body["seed"].integer(),
                           .temperature = body["temperature"].number(0, 100),
                           .top_k = body["top_k"].integer(-1, INT32_MAX),
                           .top_p = body["top_p"].number(0, 1),
                           .min_p = body["min_p"].number(0, 1),
                           .presence_penalty = body["presence_penalty"].number(-2, 2),
                           .frequency_penalty = body["frequency_penalty"].number(-2, 2),
                           .repeat_penalty = repeat.number(0.01, 100),
                           .logit_bias = read_logit_bias(body["logit_bias"])};
  // Other servers' ways to say "any seed" and "keep all".
  if (sampling.seed == -1) sampling.seed.reset();
  if (sampling.top_k == -1) sampling.top_k = 0;
  return sampling;
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  const std::vector<Field> items = stop.is_text() ? std::vector{stop} : stop.items();
  if (items.size() > kMaxStopStrings) {
    stop.reject(fmt::format("has {} strings; the limit is {}", items.size(), kMaxStopStrings));
  }
  std::vector<std::string> strings;
  for (const Field& item : items) {
    strings.push_back(item.text());
    if (strings.back().size() > kMaxStopBytes) {
      item.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
    }
  }
  return strings;
}

void read_effort(const Field& effort, chat::Conversation& conversation) {
  if (!effort.present()) return;
  const std::string level = effort.text();
  conversation.thinking = level != "none";
  if (level == "minimal" || level == "low") {
    conversation.effort = chat::Effort::low;
  } else if (level == "medium") {
    conversation.effort = chat::Effort::medium;
  } else if (level == "high" || level == "xhigh" || level == "max") {
    conversation.effort = chat::Effort::high;
  } else if (level != "none") {
    effort.expected("none, minimal, low, medium, high or xhigh");
  }
}

}  // namespace varve::api

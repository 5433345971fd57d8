#include "engine/generate/generation.h"

#include <algorithm>

#include "engine/generate/infill_sampler.h"

namespace varve {
namespace {

// What OpenAI reports for a token that is not among the likeliest.
constexpr float kUnknownLogprob = -9999;

bool has_penalties(const wire::Sampling& sampling) {
  return sampling.presence_penalty != 0 || sampling.frequency_penalty != 0 ||
         sampling.repeat_penalty != 1;
}

}  // namespace

Generation::Generation(wire::Submit request, grammar::TokenTrie& trie)
    : request_(std::move(request)), vocabulary_(&trie.vocabulary()), guide_(request_, trie) {
  request_.grammar = {};  // the guide has it, and a generation is copied for each draft
  for (const wire::LogitBias& entry : request_.sampling.logit_bias) {
    biases_[entry.token] += entry.bias;
  }
  for (const wire::TokenId token : tokens().subspan(request_.prompt_tokens)) observe(token);
}

void Generation::describe_next(SampleInput& input) const {
  const wire::Sampling& sampling = request_.sampling;
  const size_t first = input.adjustments.size();
  for (const auto& [token, count] : counts_) {
    const auto bias = biases_.find(token);
    const float penalty =
        sampling.presence_penalty + sampling.frequency_penalty * static_cast<float>(count);
    input.adjustments.push_back(
        {token, sampling.repeat_penalty, (bias == biases_.end() ? 0 : bias->second) - penalty});
  }
  for (const auto& [token, bias] : biases_) {
    if (!counts_.contains(token)) input.adjustments.push_back({token, 1, bias});
  }
  input.requests.push_back(
      {.seed = sampling.seed,
       .position = size(),
       .temperature = sampling.temperature,
       .top_k = sampling.top_k,
       .top_p = sampling.top_p,
       .min_p = sampling.min_p,
       .first_adjustment = static_cast<int32_t>(first),
       .adjustment_count = static_cast<int32_t>(input.adjustments.size() - first),
       .alternatives = alternatives()});
  if (const std::optional<grammar::TokenMask> mask = guide_.mask()) {
    input.requests.back().mask = static_cast<int32_t>(input.masks.size() / mask->size());
    input.masks.insert(input.masks.end(), mask->begin(), mask->end());
  }
}

int32_t Generation::alternatives() const {
  const wire::Sampling& sampling = request_.sampling;
  return std::max(request_.alternatives, sampling.for_infill ? sampling.top_k : 0);
}

void Generation::append(wire::Token& drawn) {
  if (request_.sampling.for_infill) {
    const wire::Alternative chosen =
        sample_for_infill(std::span(drawn.alternatives).first(request_.sampling.top_k), request_,
                          size(), *vocabulary_);
    drawn.token = chosen.token;
    drawn.logprob = chosen.logprob;
    drawn.alternatives.resize(request_.alternatives);
  }
  if (guide_.spoils_answer(drawn.token)) {
    drawn.token = guide_.end_reasoning();
    const auto known =
        std::ranges::find(drawn.alternatives, drawn.token, &wire::Alternative::token);
    drawn.logprob = known == drawn.alternatives.end() ? kUnknownLogprob : known->logprob;
  }
  drawn.ends_reasoning = guide_.begins_forced_ending();
  drawn.finish = push(drawn.token);
}

bool Generation::append_draft(wire::TokenId token) {
  return !guide_.spoils_answer(token) && push(token) == wire::Finish::none;
}

wire::Finish Generation::push(wire::TokenId token) {
  request_.tokens.push_back(token);
  if (const wire::Finish finish = observe(token); finish != wire::Finish::none) return finish;
  const bool full = size() - request_.prompt_tokens >= request_.max_tokens;
  return full ? wire::Finish::length : wire::Finish::none;
}

wire::Finish Generation::observe(wire::TokenId token) {
  if (has_penalties(request_.sampling)) ++counts_[token];
  return guide_.observe(token);
}

Status check_request(const wire::Submit& request, int32_t vocabulary, int32_t context) {
  const auto unknown = [&](wire::TokenId token) { return token < 0 || token >= vocabulary; };
  const auto invalid = [](std::string message) {
    return Error{ErrorCode::invalid_input, std::move(message)};
  };
  const int64_t generated = std::ssize(request.tokens) - request.prompt_tokens;
  const std::vector<wire::LogitBias>& biases = request.sampling.logit_bias;
  if (request.prompt_tokens < 1) return invalid("the prompt is empty");
  if (generated < 0 || generated >= request.max_tokens) return invalid("no token is left to draw");
  if (int64_t{request.prompt_tokens} + request.max_tokens > context) {
    return invalid(fmt::format("{} prompt tokens and {} more do not fit a context of {}",
                               request.prompt_tokens, request.max_tokens, context));
  }
  if (std::ranges::any_of(request.tokens, unknown) ||
      std::ranges::any_of(request.stop_tokens, unknown) ||
      std::ranges::any_of(request.reasoning.forced_ending, unknown) ||
      std::ranges::any_of(biases, unknown, &wire::LogitBias::token)) {
    return invalid(fmt::format("a token id lies outside the vocabulary of {}", vocabulary));
  }
  if (std::ssize(biases) > kMaxBiases)
    return invalid(fmt::format("more than {} biases", kMaxBiases));
  if (request.alternatives < 0 || request.alternatives > ops::kMaxAlternatives) {
    return invalid(fmt::format("more than {} alternatives", ops::kMaxAlternatives));
  }
  const int32_t top_k = request.sampling.top_k;
  if (request.sampling.for_infill &&
      (top_k < 1 || top_k > ops::kMaxAlternatives || request.stop_tokens.empty())) {
    return invalid("the infill sampler needs an end token, and a small top_k");
  }
  return {};
}

}  // namespace varve

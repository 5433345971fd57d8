#include "server/api/submissions.h"

#include <algorithm>

namespace varve::api {
namespace {

constexpr int64_t kMostAnswerRoom = 4096;
// Below this, a client is after the first few tokens and not after a whole answer.
constexpr int64_t kLeastTokensToDivide = 256;
constexpr float kBanningBias = -1e6F;

int32_t reasoning_budget(const ServerOptions& options, const GenerationRequest& request,
                         int64_t max_tokens) {
  const int64_t usual =
      options.reasoning_budget_tokens > 0 ? options.reasoning_budget_tokens : max_tokens;
  if (options.answer_room && max_tokens >= kLeastTokensToDivide) {
    max_tokens -= std::min(max_tokens / 4, kMostAnswerRoom);
  }
  return static_cast<int32_t>(std::min(request.reasoning_budget.value_or(usual), max_tokens));
}

std::vector<wire::Picture> place_pictures(const PreparedRequest& prepared) {
  VARVE_CHECK(prepared.pictures.files.size() == prepared.prompts.front().pictures.size());
  std::vector<wire::Picture> placed;
  placed.reserve(prepared.pictures.files.size());
  for (const pictures::File& file : prepared.pictures.files) {
    placed.push_back({prepared.prompts.front().pictures[placed.size()], file.tokens.height,
                      file.tokens.width, file.hash_low, file.hash_high});
  }
  return placed;
}

// As llama.cpp does it. A grammar that allows nothing else can still end the answer.
void ban_tokens(const std::vector<wire::TokenId>& tokens, std::vector<wire::LogitBias>& biases) {
  std::erase_if(biases, [&](const wire::LogitBias& bias) {
    return std::ranges::count(tokens, bias.token) > 0;
  });
  for (const wire::TokenId token : tokens) biases.push_back({token, kBanningBias});
}

// A control token adds no text to an answer, so a stop string that spells one stands for the token.
void stop_at_spelled_tokens(const chat::Tokenizer& tokenizer, wire::Submit& submit) {
  for (const std::string& stop : submit.stop_strings) {
    const std::optional<wire::TokenId> token = tokenizer.added_token(stop);
    if (token && tokenizer.vocabulary().answer_bytes(*token).empty()) {
      submit.stop_tokens.push_back(*token);
    }
  }
}

}  // namespace

Submissions::Submissions(Service& service, const PreparedRequest& prepared)
    : service_(service),
      prepared_(prepared),
      pictures_(place_pictures(prepared)),
      seed_(service.runtime.random_u64()),
      cache_nonce_(prepared.request.reuses_cache ? 0 : service.runtime.random_u64() | 1) {}

wire::Submit Submissions::operator[](size_t index) const {
  const GenerationRequest& request = prepared_.request;
  const chat::Prompt& prompt = prepared_.prompts[index / request.choices];
  const chat::ChatModel& model = service_.model;
  const ServerOptions& options = service_.options.server;
  const bool is_raw = !request.raw_prompts.empty();
  const int64_t room = service_.options.engine.max_context - std::ssize(prompt.tokens);
  // Reading a prompt always yields one token.
  const int64_t max_tokens = std::clamp<int64_t>(request.max_tokens.value_or(room), 1, room);

  wire::Sampling advised = model.default_sampling(request.conversation, prompt.syntax);
  // Makers advise it for chat. Code has to repeat itself.
  if (is_raw) advised.presence_penalty = 0;
  advised.seed = seed_;
  wire::Submit submit{
      .tokens = prompt.tokens,
      .max_tokens = static_cast<int32_t>(max_tokens),
      .sampling = request.sampling.over(service_.defaults.sampling.over(advised)),
      .stop_tokens = is_raw ? model.raw().stop_tokens() : model.stop_tokens(),
      .stop_strings = request.stop_strings,
      .boundaries = prompt.boundaries,
      .alternatives = request.logprobs.value_or(0),
      .pictures = pictures_,
      .grammar = prepared_.grammar,
      .reasoning =
          model.reasoning_limit(prompt.syntax, reasoning_budget(options, request, max_tokens)),
      .may_call = request.conversation.may_call_tools && !request.conversation.tools.empty(),
      .repeat_stop_tokens =
          request.ignores_end ? 0 : static_cast<int32_t>(options.repeat_stop_tokens),
      .owner = prepared_.owner,
      .cache_nonce = cache_nonce_};
  submit.sampling.seed += index % request.choices;
  submit.sampling.for_infill = request.samples_for_infill;
  if (request.ignores_end) ban_tokens(submit.stop_tokens, submit.sampling.logit_bias);
  stop_at_spelled_tokens(model.tokenizer(), submit);
  return submit;
}

}  // namespace varve::api

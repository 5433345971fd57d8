#include "bench/model/cases.h"

#include <algorithm>

#include "bench/model/floors.h"
#include "engine/runtime/random.h"
#include "engine/worker.h"

namespace varve::bench {
namespace {

// When each stream's tokens came, counted from submission.
using Arrivals = std::vector<std::vector<Duration>>;

wire::Submit random_request(const Workload& workload, int32_t vocabulary, Random random) {
  wire::Submit request{
      .prompt_tokens = workload.prompt_tokens,
      .max_tokens = workload.answer_tokens,
      .sampling = {.seed = random.next(), .temperature = 1, .top_k = 20, .top_p = 0.95F}};
  request.tokens.resize(workload.prompt_tokens);
  for (wire::TokenId& token : request.tokens) {
    token = static_cast<wire::TokenId>(random.below(vocabulary));
  }
  return request;
}

Result<Arrivals> run(const Subject& subject, const Workload& workload, uint64_t seed) {
  Runtime& runtime = subject.watch.runtime;
  LoadedModel& model = subject.model;
  Arrivals arrivals(workload.streams);
  Instant started;
  const auto note = [&](std::span<const wire::FromEngine> messages) -> Status {
    for (const wire::FromEngine& message : messages) {
      if (const auto* failed = std::get_if<wire::Failed>(&message)) return failed->error;
      if (const auto* token = std::get_if<wire::Token>(&message)) {
        arrivals[token->id].push_back(runtime.now() - started);
      }
    }
    return {};
  };
  VARVE_ASSIGN(const auto no_cache, ConversationCache::open(runtime, model, {}));
  Worker worker(subject.watch, model, *no_cache, subject.options, note);
  started = runtime.now();
  for (int32_t stream = 0; stream < workload.streams; ++stream) {
    wire::Submit request =
        random_request(workload, model.executor().plan().footprint.shape.vocabulary,
                       Random(seed).derive("prompt", stream));
    request.id = stream;
    VARVE_TRY(worker.submit(std::move(request)));
  }
  while (worker.has_requests()) VARVE_TRY(worker.step());
  return arrivals;
}

}  // namespace

Result<Measurement> measure_decode(const Subject& subject, const Workload& workload,
                                   uint64_t seed) {
  Executor& executor = subject.model.executor();
  VARVE_ASSIGN(const experts::Usage before, executor.expert_usage());
  VARVE_ASSIGN(const Arrivals arrivals, run(subject, workload, seed));
  VARVE_ASSIGN(const experts::Usage usage, executor.expert_usage());
  Duration from{};
  Duration to = Duration::max();
  for (const std::vector<Duration>& times : arrivals) {
    from = std::max(from, times.front());
    to = std::min(to, times.back());
  }
  if (to <= from) {
    return make_error(ErrorCode::invalid_input,
                      "the streams never decoded together; raise --answer-tokens");
  }
  // Tokens of one step are noted moments apart, so each stream is timed from one of its own.
  double tok_s = 0;
  for (const std::vector<Duration>& times : arrivals) {
    const auto first = std::ranges::lower_bound(times, from);
    const auto last = std::ranges::upper_bound(times, to) - 1;
    if (last > first) tok_s += static_cast<double>(last - first) / to_seconds(*last - *first);
  }
  const int32_t length = workload.prompt_tokens + workload.answer_tokens / 2;
  const ExpertTraffic experts(executor.plan(), usage, workload.streams, length);
  const double step_s =
      decode_floor_s(executor.plan(), subject.limits, experts, workload.streams, length);
  Measurement result{tok_s, workload.streams / step_s};
  if (usage.decode_choices > before.decode_choices) {
    result.hit_rate = static_cast<double>(usage.decode_hits - before.decode_hits) /
                      static_cast<double>(usage.decode_choices - before.decode_choices);
  }
  return result;
}

Result<Measurement> measure_prompt(const Subject& subject, const Workload& workload,
                                   uint64_t seed) {
  const int32_t tokens = workload.prompt_tokens;
  VARVE_ASSIGN(const Arrivals arrivals, run(subject, {tokens, 1, 1}, seed));
  Executor& executor = subject.model.executor();
  VARVE_ASSIGN(const experts::Usage usage, executor.expert_usage());
  const ExpertTraffic experts(executor.plan(), usage, 1, tokens);
  return Measurement{tokens / to_seconds(arrivals.front().front()),
                     tokens / prompt_floor_s(executor.plan(), subject.limits, experts, tokens)};
}

}  // namespace varve::bench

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

Result<Arrivals> run(Runtime& runtime, LoadedModel& model, const Workload& workload,
                     uint64_t seed) {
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
  Worker worker(runtime, model.executor(), model.vocabulary(), note);
  started = runtime.now();
  for (int32_t stream = 0; stream < workload.streams; ++stream) {
    wire::Submit request =
        random_request(workload, model.executor().plan().footprint.shape.vocabulary,
                       Random(seed).derive("prompt", stream));
    request.id = stream;
    VARVE_TRY(worker.submit(std::move(request)));
  }
  while (worker.has_work()) VARVE_TRY(worker.step());
  return arrivals;
}

}  // namespace

Result<Measurement> measure_decode(Runtime& runtime, LoadedModel& model, const DeviceLimits& limits,
                                   const Workload& workload, uint64_t seed) {
  VARVE_ASSIGN(const Arrivals arrivals, run(runtime, model, workload, seed));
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
  const double step_s = decode_floor_s(model.executor().plan(), limits, workload.streams,
                                       workload.prompt_tokens + workload.answer_tokens / 2);
  return Measurement{tok_s, workload.streams / step_s};
}

Result<Measurement> measure_prompt(Runtime& runtime, LoadedModel& model, const DeviceLimits& limits,
                                   const Workload& workload, uint64_t seed) {
  const int32_t tokens = workload.prompt_tokens;
  VARVE_ASSIGN(const Arrivals arrivals, run(runtime, model, {tokens, 1, 1}, seed));
  return Measurement{tokens / to_seconds(arrivals.front().front()),
                     tokens / prompt_floor_s(model.executor().plan(), limits, tokens)};
}

}  // namespace varve::bench

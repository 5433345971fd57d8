#include "engine/worker.h"

#include <utility>

namespace varve {
namespace {

schedule::Limits limits_of(const MemoryPlan& plan) {
  return {.slots = plan.layout.capacity.slots,
          .pages = plan.pages,
          .page_tokens = plan.layout.page_tokens,
          .chunk_tokens = plan.layout.capacity.prefill_rows,
          .layers = plan.footprint.shape.layers};
}

}  // namespace

Worker::Worker(Runtime& runtime, Executor& executor, const gguf::Vocabulary& vocabulary, Send send)
    : runtime_(runtime),
      executor_(executor),
      token_trie_(vocabulary),
      send_(std::move(send)),
      scheduler_(limits_of(executor.plan())) {}

Status Worker::submit(wire::Submit request) {
  const wire::RequestId id = request.id;
  const MemoryPlan& plan = executor_.plan();
  const Status valid =
      check_request(request, plan.footprint.shape.vocabulary, plan.layout.capacity.context);
  if (!valid.ok()) {
    messages_.emplace_back(wire::Failed{id, valid.error()});
    return send_messages();
  }
  const auto [entry, is_new] = generations_.try_emplace(id, std::move(request), token_trie_);
  VARVE_CHECK(is_new);
  const Generation& generation = entry->second;
  scheduler_.handle(schedule::Arrived{id, generation.size(), generation.request().safe_mode});
  return {};
}

void Worker::cancel(wire::RequestId id) {
  if (generations_.erase(id) > 0) scheduler_.handle(schedule::Left{id});
}

Status Worker::step() {
  for (const schedule::Decision& decision : scheduler_.handle(schedule::DeviceIdle{})) {
    VARVE_TRY(std::visit([this](const auto& body) { return carry_out(body); }, decision));
    // Before the next decision: if that kills the engine, the server must know what was running.
    VARVE_TRY(send_messages());
  }
  return {};
}

Status Worker::send_messages() {
  return messages_.empty() ? Status() : send_(std::exchange(messages_, {}));
}

Status Worker::carry_out(const schedule::Start& start) {
  executor_.begin_sequence(start.slot, generations_.at(start.id).tokens());
  messages_.emplace_back(wire::Started{start.id, start.reused_tokens});
  return {};
}

Status Worker::carry_out(const schedule::MapPages& map) {
  executor_.page_table().map(map.slot, map.first_index, map.pages);
  return {};
}

Status Worker::carry_out(const schedule::PrefillStep& step) {
  const Instant started = runtime_.now();
  const Generation& generation = generations_.at(step.id);
  const int32_t end = step.position + step.tokens;
  std::vector<ops::Row> rows;
  for (int32_t position = step.position; position < end; ++position) {
    rows.push_back({generation.tokens()[position], position, step.slot});
  }
  VARVE_TRY(executor_.prefill(rows, step.first_layer, step.layer_count));

  schedule::StepDone done{runtime_.now() - started};
  if (step.first_layer + step.layer_count == executor_.plan().footprint.shape.layers) {
    messages_.emplace_back(wire::PromptProgress{step.id, end});
    if (end == generation.size()) {
      SampleInput input;
      generation.describe_next(input);
      VARVE_ASSIGN(const auto samples, executor_.sample_chunk(input));
      done.outcomes.push_back(accept(step.id, samples.front()));
    }
  }
  scheduler_.handle(done);
  return {};
}

Status Worker::carry_out(const schedule::DecodeStep& step) {
  const Instant started = runtime_.now();
  std::vector<ops::Row> rows;
  SampleInput input;
  for (const schedule::DecodeStep::Member& member : step.members) {
    const Generation& generation = generations_.at(member.id);
    rows.push_back({generation.tokens().back(), generation.size() - 1, member.slot});
    generation.describe_next(input);
  }
  VARVE_ASSIGN(const auto samples, executor_.decode(rows, input, step.use_graph));

  schedule::StepDone done{runtime_.now() - started};
  for (size_t index = 0; index < samples.size(); ++index) {
    done.outcomes.push_back(accept(step.members[index].id, samples[index]));
  }
  scheduler_.handle(done);
  return {};
}

schedule::Outcome Worker::accept(wire::RequestId id, const ops::Sampled& sample) {
  Generation& generation = generations_.at(id);
  if (sample.non_finite > 0) {
    messages_.emplace_back(wire::Failed{
        id, make_error(ErrorCode::device_failed, "{} logits for position {} are not finite",
                       sample.non_finite, generation.size())});
    generations_.erase(id);
    return {.id = id, .finished = true};
  }
  wire::Token token{.id = id,
                    .position = generation.size(),
                    .token = sample.chosen.token,
                    .logprob = sample.chosen.logprob,
                    .logit_hash = sample.logit_hash};
  for (int32_t rank = 0; rank < generation.request().alternatives; ++rank) {
    token.alternatives.push_back(
        {sample.alternatives[rank].token, sample.alternatives[rank].logprob});
  }
  token.finish = generation.append(token.token);
  const bool finished = token.finish != wire::Finish::none;
  messages_.emplace_back(std::move(token));
  if (finished) generations_.erase(id);
  return {.id = id, .new_tokens = 1, .finished = finished};
}

}  // namespace varve

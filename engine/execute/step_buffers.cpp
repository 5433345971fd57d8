#include "engine/execute/step_buffers.h"

#include <algorithm>

namespace varve {

StepBuffers::StepBuffers(Carver& pinned, Carver& device, const Capacity& capacity,
                         const ModelShape& shape)
    : vocabulary(shape.vocabulary) {
  const uint64_t outputs = capacity.output_rows;
  decode_rows = {pinned, device, static_cast<uint64_t>(capacity.decode_rows)};
  prefill_rows = {pinned, device, static_cast<uint64_t>(capacity.prefill_rows)};
  kept = {pinned, device, shape.recurrent ? decode_rows.device.count : 0};
  for (const ops::Pass pass : {ops::Pass::decode, ops::Pass::prefill}) {
    ngram_rows[static_cast<size_t>(pass)] =
        pinned.take<ops::Row>(shape.ngrams ? capacity.rows(pass) * shape.ngrams->heads.size() : 0);
  }
  if (shape.ngrams) {
    next_ngram_rows = pinned.take<ops::Row>(capacity.prefill_rows * shape.ngrams->heads.size());
    ngram_sink = pinned.take<float>(std::min<uint64_t>(next_ngram_rows.count, 4096) *
                                    shape.ngrams->matrix.columns);
  }
  requests = {pinned, device, outputs};
  adjustments = {pinned, device,
                 outputs * std::min<int64_t>(vocabulary, int64_t{capacity.context} + kMaxBiases)};
  masks = {pinned, device, outputs * ((vocabulary + 31) / 32)};
  results = {pinned, device, outputs};
  logits = device.take<float>(outputs * vocabulary);
  sample_scratch = device.take<std::byte>(ops::sample_scratch_bytes(outputs, vocabulary));
}

void StepBuffers::stage_sampling(Device& device, const SampleInput& input, Program& program) const {
  device.write(requests.pinned, input.requests);
  if (!input.adjustments.empty()) {
    device.write(adjustments.pinned, input.adjustments);
    program.add(adjustments.upload(input.adjustments.size()));
  }
  if (!input.masks.empty()) {
    device.write(masks.pinned, input.masks);
    program.add(masks.upload(input.masks.size()));
  }
}

void StepBuffers::sample(int32_t rows, Program& program) const {
  program.add(requests.upload(rows));
  program.add(ops::Sample{.logits = logits_of(rows),
                          .requests = requests.device.first(rows),
                          .adjustments = adjustments.device,
                          .masks = masks.device,
                          .results = results.device.first(rows),
                          .vocabulary = vocabulary,
                          .scratch = sample_scratch});
  program.add(results.download(rows));
}

}  // namespace varve

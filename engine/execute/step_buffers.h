#pragma once

#include <cstdint>

#include "engine/execute/sample_input.h"
#include "engine/model/model.h"
#include "engine/model/staged.h"
#include "engine/seam/device.h"

namespace varve {

// What goes into a step and comes out of it, whatever the architecture.
struct StepBuffers {
  StepBuffers() = default;
  StepBuffers(Carver& pinned, Carver& device, const Capacity& capacity, const ModelShape& shape);

  // Stages `input`. Its parts of varying size are uploaded by what this adds to `program`.
  void stage_sampling(Device& device, const SampleInput& input, Program& program) const;
  // From the first `rows` rows of `logits` to pinned results; the same for every input.
  void sample(int32_t rows, Program& program) const;
  Out<float> logits_of(int32_t rows) const {
    return logits.first(static_cast<uint64_t>(rows) * vocabulary);
  }

  int32_t vocabulary = 0;
  Staged<ops::Row> decode_rows;
  Staged<ops::Row> prefill_rows;
  Staged<int32_t> kept;           // empty for a model without recurrent state
  Out<ops::Row> ngram_rows[2];    // pinned, by pass
  Out<ops::Row> next_ngram_rows;  // pinned, as is the next; see NgramReader::touch()
  Out<float> ngram_sink;
  Staged<ops::SampleRequest> requests;
  Staged<ops::LogitAdjustment> adjustments;
  Staged<uint32_t> masks;
  Staged<ops::Sampled> results;
  Out<float> logits;
  Out<std::byte> sample_scratch;
};

}  // namespace varve

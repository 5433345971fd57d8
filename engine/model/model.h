// The model's forward pass. Nothing here computes or allocates: a Model appends operations
// (kernels/ops/) to a Program, and the executor submits that to a device.
//
// There is one transformer (transformer.cpp) for all architectures. layers.cpp chooses each layer's
// blocks (block.h) by the architecture's features, and a block knows its own tensors. The executor
// owns all memory; a model only cuts it into regions. Start with Model, below.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "engine/formats/gguf/metadata.h"
#include "engine/model/carver.h"
#include "engine/model/expert_layers.h"
#include "engine/model/layer_range.h"
#include "engine/model/ngram_table.h"
#include "engine/model/program.h"
#include "engine/model/sequence_memory.h"
#include "engine/model/weights.h"

namespace varve {

// The largest work that a model is built for.
struct Capacity {
  int32_t slots = 1;         // sequences
  int32_t context = 0;       // tokens in one of them
  int32_t prefill_rows = 0;  // tokens in a chunk
  int32_t decode_rows = 1;   // tokens in a decode step
  int32_t output_rows = 1;   // rows of logits in any step

  int32_t rows(ops::Pass pass) const {
    return pass == ops::Pass::prefill ? prefill_rows : decode_rows;
  }
  // In a chunk that runs between two layers of another.
  int32_t interrupting_rows() const { return slots > 1 ? prefill_rows / 2 : 0; }
  int32_t most_rows() const { return prefill_rows > decode_rows ? prefill_rows : decode_rows; }
};

// What a model takes its memory from. A model is built twice: once with nothing behind these, to
// learn what it needs, and again when that has been allocated.
struct ModelSetup {
  const gguf::Metadata& metadata;
  Capacity capacity;
  Weights& weights;
  Carver& workspace;  // device memory
  KvPages& pages;
  SlotStates& states;
  LayerRange layers;  // it takes no memory for the others, and is never asked for them
};

struct ModelShape {
  int32_t layers = 0;
  int32_t vocabulary = 0;
  bool recurrent = false;  // has state that cannot be rewound
  bool drafts = false;     // has an MTP layer, which `layers` does not count
  // Multiply-adds for one token, for benchmarks' floors.
  uint64_t layer_multiply_adds = 0;      // in the matrices of all layers
  uint64_t attention_multiply_adds = 0;  // in all layers, for each position attended to
  int32_t most_attended = INT32_MAX;     // positions, under sparse attention
  // What stays in the mapped files, and so is not among the weights that are loaded.
  ExpertLayers experts;
  std::optional<NgramTable> ngrams;
};

// The tokens of one step, in device memory.
struct Batch {
  ops::Pass pass = ops::Pass::decode;
  In<ops::Row> rows;
  In<int32_t> kept;         // see ops::Recurrence; empty keeps all
  In<ops::Row> ngram_rows;  // from NgramTable::append_rows for each row, in pinned memory
  int32_t paused_rows = 0;  // of a chunk that this one interrupts, whose residual must stay

  int32_t size() const { return static_cast<int32_t>(rows.count); }
};

// A picture's embeddings, which replace those of some consecutive tokens.
struct Inlay {
  int32_t position = 0;
  int32_t tokens = 0;
  In<float> values;
};

// A model, written as the operations of its forward pass. Whole decode steps may run
// between two layers of a prefill, so each pass keeps a residual stream of its own; all else in the
// workspace lasts for one call only.
class Model {
 public:
  virtual ~Model() = default;

  virtual const ModelShape& shape() const = 0;

  virtual void embed(const Batch& batch, Program& program) const = 0;
  // Where embed() leaves its rows.
  virtual Out<float> embedded(const Batch& batch) const = 0;
  virtual void layer(int32_t index, const Batch& batch, Program& program) const = 0;
  // The logits of the batch's last `rows` rows.
  virtual void head(const Batch& batch, int32_t rows, Out<float> logits,
                    Program& program) const = 0;
  // After a decode step with drafts: takes those of its rows that are now `kept` into the recurrent
  // state. No other decode step may come between.
  virtual void replay(const Batch& batch, Program& program) const = 0;

  // For a model that drafts, between steps. A sequence's drafts start from its committed state, and
  // each draft() takes one more row of it: its last token, and then each draft in turn.
  virtual void begin_drafts(int32_t slot, Program& program) const = 0;
  virtual void draft(const Batch& batch, Out<float> logits, Program& program) const = 0;

  // All that passes from one layer to the next. Only the number of the batch's rows counts.
  virtual Out<std::byte> carried(const Batch& batch) const = 0;
  // A part of the workspace that no prompt chunk of up to `rows` rows uses.
  virtual Out<std::byte> spare_workspace(int32_t rows, int32_t paused_rows) const = 0;
};

// Builds the transformer that the file describes, and checks that its tensors are those it needs.
Result<std::unique_ptr<Model>> make_model(const ModelSetup& setup);

// A few rows of a prefill take the decode kernels, which read the output matrix only once.
inline ops::Pass head_pass(int32_t rows) {
  return rows <= ops::kMaxDecodeRows ? ops::Pass::decode : ops::Pass::prefill;
}

}  // namespace varve

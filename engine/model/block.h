#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/gguf/geometry.h"
#include "engine/model/model.h"

// The parts of which every architecture is made. A block takes its weights when it is built, and
// writes its operations for each batch.
namespace varve::transformer {

// A chunk of so few rows, such as the opening of an answer, selects far less than a long context.
// So its sparse attention runs as a decode step's does.
inline constexpr int32_t kMostRowsOfShortChunk = 8;

// What a block is built from. It takes its own tensors, and adds its costs to `shape`.
struct BlockSetup {
  struct Part {
    std::string name;
    int32_t rows = 0;
  };

  const ModelSetup& model;
  const arch::Geometry& geometry;
  ModelShape& shape;
  std::string prefix;  // of its tensors' names: "blk.3."

  std::string name(std::string_view part) const;
  bool has(std::string_view part) const { return model.weights.has(name(part)); }
  // A matrix by which every token is multiplied.
  ops::Matrix matrix(std::string_view part, int32_t columns, int32_t rows) const;
  // Matrices that a file holds either apart, or one after the other in the tensor `merged`.
  std::vector<ops::Matrix> matrices(std::string_view merged, int32_t columns,
                                    const std::vector<Part>& parts) const;
  // See Weights::ungrouped.
  ops::Matrix ungrouped(std::string_view part, int32_t columns, int32_t groups,
                        const std::vector<int32_t>& part_rows) const;
  In<float> floats(std::string_view part, uint64_t count) const;
  // Room in every slot's state; returns its offset in floats.
  uint64_t add_state(uint64_t floats) const;
  // Room for values of each decode row that must last until a replay.
  Out<float> add_replay_input(uint64_t floats_per_row) const;
};

// Where a block's result goes.
struct Target {
  Out<float> output;
  bool accumulate = false;
};

// What a block needs to write its operations for one batch. What it takes from `arena` lasts until
// the next block.
struct BlockContext {
  const Batch& batch;
  Program& program;
  ops::Recurrence state;
  Carver arena;

  Out<float> take(uint64_t floats_per_row) {
    return arena.take<float>(batch.rows.count * floats_per_row);
  }
  // From `kept` (see add_replay_input) in a decode step, and from the arena in a prefill.
  Out<float> take_replay_input(Out<float> kept, uint64_t floats_per_row);
  // For one operation at a time: the memory is also that of whatever is taken next.
  Out<std::byte> scratch(uint64_t bytes);

  void multiply(In<float> input, std::initializer_list<ops::Product> products,
                bool accumulate = false);
  // down * (silu(gate * input) * (up * input))
  void feed_forward(In<float> input, const ops::Matrix& gate, const ops::Matrix& up,
                    const ops::Matrix& down, Target target);

  // The most of the arena that was in use.
  uint64_t peak_bytes() const;

  uint64_t scratch_end = 0;
};

// One branch of a layer: a mixer of tokens, or a feed-forward block.
class Block {
 public:
  virtual ~Block() = default;
  virtual void run(BlockContext& context, In<float> input, Target target) const = 0;
  // Stores what later tokens need of these rows, and computes no output. Only attention can.
  virtual void remember(BlockContext& /*context*/, In<float> /*input*/) const {}
  // Takes the kept rows of the last decode step into the recurrent state.
  virtual void replay(BlockContext& /*context*/) const {}
};

std::unique_ptr<Block> make_delta_net(const BlockSetup& setup);
std::unique_ptr<Block> make_attention(const BlockSetup& setup, const ops::Rope& rope, bool sparse);
std::unique_ptr<Block> make_feed_forward(const BlockSetup& setup);
std::unique_ptr<Block> make_mixture(const BlockSetup& setup);
// Its `input` is unused, and its target is the residual streams.
std::unique_ptr<Block> make_ngram_mix(const BlockSetup& setup);

// Some consecutive rows of a matrix, with no copy.
ops::Matrix rows_of(const ops::Matrix& matrix, int32_t first, int32_t count);

}  // namespace varve::transformer

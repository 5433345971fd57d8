#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/formats/gguf/geometry.h"
#include "kernels/quant/tensor_type.h"

// Each tensor that a model of some geometry has, for the code that writes a file: its name, shape
// and source in a checkpoint.
namespace varve::arch {

// What a tensor is for, as far as the choice of its type or of random values goes.
enum class Role {
  embedding,
  output,
  matrix,         // of a mixer, a dense FFN or a shared expert
  expert_input,   // gate and up
  expert_output,  // down
  stream_mix,
  indexer,
  ngram_table,
  ngram_matrix,
  // These stay F32 unless a published pack says otherwise.
  router,
  gate,  // a few rows that each give one factor
  convolution,
  norm,
  decay,
  bias,
  rope_factors,
};

enum class ValueChange { none, add_one, negative_exp };

// From an index in the GGUF tensor to the index in the checkpoint's. Empty if they are the same.
using IndexMap = std::function<uint64_t(uint64_t)>;

// Where a transformers checkpoint has a tensor's values. Names are those under the text model.
struct Source {
  std::string name;
  IndexMap row;
  uint64_t extra_rows = 0;  // those of the checkpoint's tensor that go elsewhere
  IndexMap column;
  ValueChange change = ValueChange::none;
  // Some checkpoints hold the rows, in their final order, in parts: '#' stands for 0, 1, 2...
  std::string parts;
};

struct TensorLayout {
  std::string name;
  std::vector<uint64_t> shape;  // row length first
  Role role = Role::matrix;
  Source source;
  int32_t layer = 0;
  // Where a file with merged tensors holds it: in that tensor, from that row on. Empty if apart.
  std::string merged_name;
  uint64_t merged_row = 0;

  uint64_t rows() const;
};

std::vector<TensorLayout> tensors_of(const Geometry& geometry);

// The tensor's type in a model of type `wanted`. Where its rows are not whole blocks of that, it
// takes the next larger type that fits.
TensorType type_in_model_of(TensorType wanted, const TensorLayout& tensor);

}  // namespace varve::arch

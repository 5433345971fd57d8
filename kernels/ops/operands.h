#pragma once

#include <cstdint>

#include "kernels/quant/tensor_type.h"
#include "kernels/region.h"

// An operation is a plain struct: the arguments of a CPU kernel, of a GPU kernel and of the
// simulator's cost model alike. Activations are F32, a row per token, rows packed. Each has
// `kName`, and `regions(f)`, which calls f with every Region in it, empty ones too.
namespace varve::ops {

// CPU kernels give the same bits in either pass. GPU kernels give a decode row the same bits
// whatever rows are beside it; their prefill may differ from decode within a tolerance.
enum class Pass : uint8_t {
  decode,   // at most kMaxDecodeRows rows of any sequences; a sequence's rows are consecutive
  prefill,  // any number of consecutive positions of one sequence
};

inline constexpr int32_t kMaxDecodeRows = 64;

// Where a token is for RoPE. The pairs of a head follow the three parts in turn, which differ only
// within a picture.
struct Place {
  int32_t time = 0;
  int32_t row = 0;
  int32_t column = 0;

  VARVE_PORTABLE int32_t of_pair(int32_t pair) const {
    return pair % 3 == 0 ? time : pair % 3 == 1 ? row : column;
  }
  // Of the token at `position`, if this is its lag.
  VARVE_PORTABLE Place behind(int32_t position) const {
    return {position - time, position - row, position - column};
  }
};

// One token of a batch. Rows lie in device memory, so that one graph serves every position.
struct Row {
  int32_t token = 0;
  int32_t position = 0;
  int32_t slot = 0;  // which sequence: selects its page table and recurrent state
  // How far places are behind positions: all 0 until the sequence's first picture.
  Place lag;
  Place block_lag;  // that of the first token in its block of sparse attention

  VARVE_PORTABLE Place place() const { return lag.behind(position); }
  VARVE_PORTABLE Place block_place(int32_t block_tokens) const {
    return block_lag.behind(position - position % block_tokens);
  }
};

// Weights exactly as a GGUF file holds them: `rows` rows of `columns` weights. They may begin at
// any row of a tensor that is aligned to 16 bytes.
struct Matrix {
  TensorType type = TensorType::f32;
  int32_t rows = 0;
  int32_t columns = 0;
  In<std::byte> data;
};

// int8 rounds each 32 values as quant::round_group() does, and keeps their F32 scale.
enum class KvType : uint8_t { f32, f16, int8 };

// Of one head's key or value, scales included.
constexpr uint64_t kv_head_bytes(KvType type, uint64_t head_size) {
  return type == KvType::int8 ? head_size + head_size / 8
                              : head_size * (type == KvType::f32 ? 4 : 2);
}

inline constexpr int32_t kMaxHeadSize = 256;

// One layer's view of the paged keys and values. A page holds `page_tokens` positions of every
// layer, so it is one range to copy. From `layer_offset_bytes` on, it holds this layer's
// keys as [kv head][token][head_size], and then its values in the same shape. With int8, the
// keys' part has their scales after all of them, as [kv head][token][head_size / 32]; so has the
// values' part.
struct KvLayer {
  KvType type = KvType::f16;
  Out<std::byte> pool;
  In<int32_t> page_table;  // [slot][pages_per_slot]; entries past a row's position are garbage
  uint64_t page_bytes = 0;
  uint64_t layer_offset_bytes = 0;
  int32_t pages_per_slot = 0;
  int32_t page_tokens = 0;  // a power of two, 16 or more
  int32_t kv_heads = 0;
  int32_t head_size = 0;  // 32, 64, 128 or 256
};

}  // namespace varve::ops

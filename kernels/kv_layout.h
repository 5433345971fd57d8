// Where things lie within one layer's part of a KV page (see ops::KvLayer), for the CPU's kernels
// and the GPU's.
#pragma once

#include "kernels/ops/operands.h"

namespace varve::ops {

// Keys lie as [kv head][token] from the start, and their scales likewise from `scales_offset`.
struct KvLayout {
  // `per_head` is the number of vectors that a head has in a page.
  VARVE_PORTABLE KvLayout(const KvLayer& kv, uint32_t per_head)
      : scale_bytes(kv.type == KvType::int8 ? kv.head_size / 8 : 0),
        vector_bytes(kv_head_bytes(kv.type, kv.head_size) - scale_bytes),
        scales_offset(vector_bytes * kv.kv_heads * per_head),
        values_offset(scales_offset + scale_bytes * kv.kv_heads * per_head) {}

  uint32_t scale_bytes;  // of one vector; 0 unless it is int8
  uint32_t vector_bytes;
  uint32_t scales_offset;
  uint32_t values_offset;  // from a key to its value, and from the key's scales to the value's
};

}  // namespace varve::ops

// Reading ggml's quantised blocks on a GPU. The decoders of kernels/quant/ are shared with the CPU;
// this file gives them a pointer type that turns unaligned reads into aligned loads, and faster
// forms for a few formats. A thread decodes one group of 32 weights by itself.
#pragma once

#include "kernels/gpu/platform.h"
#include "kernels/quant/formats.h"

namespace varve::gpu {

// What every block of a format is aligned to, in a matrix that is aligned to 16 bytes.
template <class F>
inline constexpr int kBlockAlignment =
    F::kBlockBytes % 16 == 0 ? 16 : F::kBlockBytes & -F::kBlockBytes;

// Stands in for a pointer into a block. Where blocks are aligned to less than four bytes, a word is
// cut from the two aligned words around it, so that neighbours share their loads. That may read
// four bytes past the block.
template <int kAlignment>
class BlockPointer {
 public:
  VARVE_DEVICE explicit BlockPointer(const uint8_t* block)
      : block_(static_cast<const uint8_t*>(__builtin_assume_aligned(block, kAlignment))),
        lag_(static_cast<int32_t>(reinterpret_cast<uintptr_t>(block) & kLagBits)) {}

  VARVE_DEVICE BlockPointer operator+(int32_t bytes) const {
    BlockPointer moved = *this;
    moved.block_ += bytes;
    moved.offset_ += bytes;
    return moved;
  }
  // To another block, a multiple of four bytes on.
  VARVE_DEVICE void skip(uint32_t bytes) { block_ += bytes; }
  VARVE_DEVICE uint8_t operator[](int32_t index) const { return block_[index]; }

  friend VARVE_DEVICE uint32_t load_u16(const BlockPointer& at) {
    return quant::load_u16(at.block_);
  }
  friend VARVE_DEVICE float load_f16(const BlockPointer& at) { return quant::load_f16(at.block_); }
  friend VARVE_DEVICE uint32_t load_u32(const BlockPointer& at) {
    const int32_t lag = at.lag();
    const auto* words = reinterpret_cast<const uint32_t*>(at.block_ - lag);
    if (kAlignment >= 4 && lag == 0) return words[0];
    return __funnelshift_r(words[0], words[1], 8 * lag);
  }
  // As quant::byte_fields of that word, with one shift for both purposes.
  friend VARVE_DEVICE uint32_t load_fields(const BlockPointer& at, uint32_t shift, int32_t width) {
    const int32_t lag = at.lag();
    const auto* words = reinterpret_cast<const uint32_t*>(at.block_ - lag);
    return quant::byte_fields(__funnelshift_r(words[0], words[1], 8 * lag + shift), 0, width);
  }

 private:
  static constexpr int32_t kLagBits = -kAlignment & 3;

  VARVE_DEVICE int32_t lag() const {
    return kAlignment == 1 ? (lag_ + offset_) & 3 : lag_ ^ (offset_ & 2);
  }

  const uint8_t* block_;
  int32_t lag_;  // bytes by which the block's start follows an aligned word
  int32_t offset_ = 0;
};

// Takes the place of quant::look_up_nibbles. It looks four codes up at once in each half of the
// table, and picks between the two by the codes' top bits.
template <class Table, int kAlignment>
VARVE_DEVICE void look_up_nibbles(Table /*table*/, BlockPointer<kAlignment> nibbles,
                                  quant::Group& group) {
  const auto look_up = [](uint32_t low_bits, uint32_t which_half) {
    constexpr uint64_t kLow = Table::kLowValues;
    constexpr uint64_t kHigh = Table::kHighValues;
    return pick_bytes(pick_bytes(kLow & 0xFFFFFFFF, kLow >> 32, low_bits),
                      pick_bytes(kHigh & 0xFFFFFFFF, kHigh >> 32, low_bits), which_half);
  };
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t codes = load_u32(nibbles + 4 * i);
    const uint32_t low_bits = codes & 0x77777777;
    const uint32_t which_half = (codes >> 1 & 0x44444444) | 0x32103210;
    const uint32_t first = look_up(low_bits, which_half);
    const uint32_t second = look_up(low_bits >> 16, which_half >> 16);
    group.words[i] = pick_bytes(first, second, 0x6420);
    group.words[i + 4] = pick_bytes(first, second, 0x7531);
  }
}

// Q2_0's codes, each alone in a nibble, pick from its four values.
VARVE_DEVICE quant::Group decode_q2_0(BlockPointer<2> block, int32_t index) {
  constexpr uint32_t kValues = 0x020100FF;
  quant::Group group;
  group.scale = load_f16(block);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t codes = load_u32(block + 2 + 8 * index + i / 2 * 4);
    const uint32_t even = pick_bytes(kValues, 0, (codes & 0x33333333) >> (i % 2 * 16));
    const uint32_t odd = pick_bytes(kValues, 0, (codes >> 2 & 0x33333333) >> (i % 2 * 16));
    group.words[2 * i] = pick_bytes(even, odd, 0x5140);
    group.words[2 * i + 1] = pick_bytes(even, odd, 0x7362);
  }
  return group;
}

// A missing third bit takes 4 off a code, which sets its six upper bits.
VARVE_DEVICE quant::Group decode_q3_k(BlockPointer<2> block, uint32_t index) {
  quant::Group group;
  group.scale = load_f16(block + 108);
  const uint32_t lows = load_u16(block + 96 + 2 * (index % 4)) >> (4 * (index / 4)) & 0x0F0F;
  const uint32_t highs = load_u16(block + 104 + 2 * (index % 2)) >> (2 * (index / 2)) & 0x0303;
  const uint32_t scales = lows + 16 * highs;
  group.half_scales[0] = static_cast<int32_t>(scales & 255) - 32;
  group.half_scales[1] = static_cast<int32_t>(scales >> 8) - 32;
  const BlockPointer<2> codes = block + 32 + 32 * (index / 4);
#pragma unroll
  for (int i = 0; i < quant::kGroupWords; ++i) {
    const uint32_t missing = load_fields(block + 4 * i, index, 1) ^ quant::kEachByte;
    group.words[i] = load_fields(codes + 4 * i, 2 * (index % 4), 2) + missing * 0xFC;
  }
  return group;
}

template <class F>
VARVE_DEVICE quant::Group decode_block(BlockPointer<kBlockAlignment<F>> block, uint32_t index) {
  if constexpr (F::kType == TensorType::q2_0) {
    return decode_q2_0(block, index);
  } else if constexpr (F::kType == TensorType::q3_k) {
    return decode_q3_k(block, index);
  } else {
    return F::decode(block, index);
  }
}

// As quant::decode_group, from blocks that keep the alignment that they have in their matrix.
template <class F>
VARVE_DEVICE quant::Group load_group(const void* blocks, uint32_t index) {
  const auto* block =
      static_cast<const uint8_t*>(blocks) + index / F::kBlockGroups * F::kBlockBytes;
  return decode_block<F>(BlockPointer<kBlockAlignment<F>>(block), index % F::kBlockGroups);
}

// A range of bytes, widened to whole 16-byte units from an aligned start. Rows of quantised weights
// begin at any address. Copying their cover instead brings them into shared memory with the widest
// loads there are, and leaves them as aligned as they were; they then begin `skip` bytes in.
template <uint32_t kAlignment = sizeof(uint4)>
struct Cover {
  VARVE_DEVICE Cover(const std::byte* first, int32_t bytes)
      : skip(reinterpret_cast<uintptr_t>(first) % kAlignment),
        units(reinterpret_cast<const uint4*>(first - skip)),
        count(bytes > 0 ? (skip + bytes + 15) >> 4 : 0) {}

  int32_t skip;  // bytes that precede the range
  const uint4* units;
  int32_t count;
};

}  // namespace varve::gpu

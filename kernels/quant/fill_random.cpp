#include <algorithm>
#include <array>
#include <cstring>

#include "kernels/quant/convert.h"
#include "kernels/quant/formats.h"

namespace varve::quant {
namespace {

class RandomBytes {
 public:
  explicit RandomBytes(uint64_t seed) : state_(math::mix(seed)) {}

  void fill(std::span<std::byte> bytes) {
    uint64_t state = state_;
    const auto next = [&] { return math::mix(state += 0x9E3779B97F4A7C15); };
    size_t at = 0;
    for (; at + 8 <= bytes.size(); at += 8) {
      const uint64_t word = next();
      std::memcpy(&bytes[at], &word, 8);
    }
    const uint64_t last = next();
    if (at < bytes.size()) std::memcpy(&bytes[at], &last, bytes.size() - at);
    state_ = state;
  }

 private:
  uint64_t state_;
};

// What a block's scale fields hold. Where there is an offset, it centres the codes.
struct BlockScales {
  uint16_t scale = 0;
  uint16_t offset = 0;
};

BlockScales block_scales(TensorType type, float scale) {
  if (type == TensorType::mxfp4) return {static_cast<uint16_t>(math::to_bits(scale) >> 23 & 255)};
  float offset = 0;
  if (type == TensorType::q2_k) offset = 1.5F;
  if (type == TensorType::q4_k) offset = 7.5F;
  if (type == TensorType::q5_k) offset = 15.5F;
  if (type == TensorType::q4_1) offset = -7.5F;
  if (type == TensorType::q5_1) offset = -15.5F;
  return {math::to_f16(scale), math::to_f16(scale * offset)};
}

struct ScaleFields {
  TensorType type;
  int32_t at;
  bool has_offset;

  void store(BlockScales scales, std::byte* block) const {
    if (type == TensorType::iq1_m) {
      for (int32_t i = 0; i < 4; ++i) {
        std::byte& top = block[at + 2 * i + 1];
        top = (top & std::byte{15}) | static_cast<std::byte>((scales.scale >> (4 * i)) << 4);
      }
      return;
    }
    std::memcpy(block + at, &scales.scale, type == TensorType::mxfp4 ? 1 : 2);
    if (has_offset) std::memcpy(block + at + 2, &scales.offset, 2);
  }
};

// Of random blocks whose scale is 1.
float unit_deviation(const ScaleFields& fields) {
  constexpr int32_t kWeights = 2048;
  std::array<std::byte, row_bytes(TensorType::q8_0, kWeights)> bytes;
  std::array<float, kWeights> values;
  RandomBytes(0).fill(bytes);
  const uint64_t used = row_bytes(fields.type, kWeights);
  for (uint64_t at = 0; at < used; at += info_of(fields.type).block_bytes) {
    fields.store(block_scales(fields.type, 1), &bytes[at]);
  }
  dequantize(fields.type, std::span(bytes).first(used), values);
  float squares = 0;
  for (const float value : values) squares += value * value;
  return math::sqrt(squares / kWeights);
}

constexpr size_t kBlocksAtOnce = 256;

void fill_blocks(const ScaleFields& fields, RandomBytes random, float deviation,
                 std::span<std::byte> bytes) {
  // Scales of either sign make the mean 0 even where the codes are lopsided.
  std::array<BlockScales, 32> choices;
  const float scale = deviation / unit_deviation(fields);
  for (size_t i = 0; i < choices.size(); ++i) {
    float size = 0.75F + static_cast<float>(i % 16) / 32;
    // Its scales are rounded down to a power of two, by a third on average over an octave.
    if (fields.type == TensorType::mxfp4) size = 0.9F * (1 + static_cast<float>(i) / 32);
    choices[i] = block_scales(fields.type, (i < 16 ? scale : -scale) * size);
  }
  const size_t block_bytes = info_of(fields.type).block_bytes;
  while (!bytes.empty()) {
    const auto piece = bytes.first(std::min(bytes.size(), kBlocksAtOnce * block_bytes));
    random.fill(piece);
    for (size_t at = 0; at < piece.size(); at += block_bytes) {
      fields.store(choices[static_cast<size_t>(piece[at + fields.at]) % 32], &piece[at]);
    }
    bytes = bytes.subspan(piece.size());
  }
}

// Uniformly distributed.
void fill_floats(TensorType type, RandomBytes random, float deviation, std::span<std::byte> bytes) {
  const float step = deviation * math::sqrt(3) / 32768;
  const size_t value_bytes = info_of(type).block_bytes;
  std::array<int16_t, kBlocksAtOnce> codes;
  std::array<float, kBlocksAtOnce> values;
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size() / value_bytes, kBlocksAtOnce);
    random.fill(std::as_writable_bytes(std::span(codes)));
    for (size_t i = 0; i < kBlocksAtOnce; ++i) values[i] = step * static_cast<float>(codes[i]);
    quantize(type, std::span(values).first(count), bytes.first(count * value_bytes));
    bytes = bytes.subspan(count * value_bytes);
  }
}

}  // namespace

void fill_random(TensorType type, uint64_t seed, float deviation, std::span<std::byte> bytes) {
  visit_format(type, [&]<class F>(F) {
    if constexpr (F::kQuantized) {
      fill_blocks({type, F::kScaleAt, F::kHasOffset}, RandomBytes(seed), deviation, bytes);
    } else {
      fill_floats(type, RandomBytes(seed), deviation, bytes);
    }
  });
}

}  // namespace varve::quant

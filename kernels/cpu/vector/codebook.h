// The codebooks of the IQ1, IQ2 and IQ3 formats (kernels/quant/grids.h). An index selects an entry
// of four or eight weights. Each weight is one of a few magnitudes, its "level", and has a "flag"
// bit, which is usually its sign. These formats are limited by the look-up, not by memory.
//
// Each instruction set has its own LookUp<Book>, in three steps: note(indices), fetch(), and
// expand(flags, words), which gives each lane's 32 weights plus the book's kBias, in the order of
// RoundedChunk::strided_words. Bit i of `flags` is weight i's.
#pragma once

#include "kernels/cpu/vector/slice.h"

namespace varve::cpu::VARVE_ISA {

// Four for each lane: byte i of `low` plus 256 times byte i of `high`.
struct Indices {
  Words low;
  Words high;
};

template <class Book>
using AllIndices = std::array<Indices, 8 / Book::kWeights>;

// Entries of eight levels from 0 to 2.
template <const auto& kGrid>
struct LongEntries {
  static constexpr int32_t kSize = std::size(kGrid.entries);
  static constexpr int32_t kWeights = 8;

  static constexpr uint32_t level(int32_t entry, int32_t i) {
    return (kGrid.entries[entry] >> (i % 4 * 8 + i / 4 * 4)) & 3;
  }
};

// A flag is a minus sign.
template <const auto& kGrid>
struct Iq2Book : LongEntries<kGrid> {
  static constexpr int32_t kBias = 64;

  static constexpr uint8_t value(int32_t level, bool flag) {
    const int32_t magnitude = level == 0 ? 8 : level == 1 ? 25 : 43;
    return flag ? kBias - magnitude : kBias + magnitude;
  }
};

// A flag shifts the value down instead of up.
struct Iq1Book : LongEntries<quant::kIq1Grid> {
  static constexpr int32_t kBias = 9;

  static constexpr uint8_t value(int32_t level, bool flag) { return 8 * level + (flag ? 0 : 2); }
};

// Entries of four levels from 0 to 7. A flag is a minus sign.
template <const auto& kGrid, int32_t kValueBias, int32_t... kMagnitudes>
struct Iq3Book {
  static constexpr int32_t kSize = std::size(kGrid.entries);
  static constexpr int32_t kWeights = 4;
  static constexpr int32_t kBias = kValueBias;
  static constexpr int32_t kByLevel[8] = {kMagnitudes...};

  static constexpr uint32_t level(int32_t entry, int32_t i) {
    return std::find(kByLevel, kByLevel + 8, (kGrid.entries[entry] >> (8 * i)) & 255) - kByLevel;
  }
  static constexpr uint8_t value(int32_t level, bool flag) {
    return flag ? kBias - kByLevel[level] : kBias + kByLevel[level];
  }
};

}  // namespace varve::cpu::VARVE_ISA

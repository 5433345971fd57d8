#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

// What the reader and the writer both know of GGUF's encoding.
namespace varve::gguf {

static_assert(std::endian::native == std::endian::little);

inline constexpr std::string_view kMagic = "GGUF";
inline constexpr uint32_t kVersion = 3;
inline constexpr uint64_t kDefaultAlignment = 32;

// The id in a file of each scalar of Value, in Value's order.
inline constexpr std::array<uint32_t, 12> kScalarIds = {0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12};
inline constexpr uint32_t kArrayId = 9;

constexpr uint64_t align_up(uint64_t offset, uint64_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

}  // namespace varve::gguf

// The tensor types that ggml defines and varve has no kernels for, so that a refusal can name them.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

namespace varve {

// By GGUF's ids. ggml has retired 4, 5, 31 to 33 and 36 to 38, but files with them are still about.
inline constexpr auto kOtherTensorTypes = std::to_array<std::pair<uint32_t, std::string_view>>({
    {4, "Q4_2"},        {5, "Q4_3"},        {9, "Q8_1"},   {15, "Q8_K"},  {24, "I8"},
    {25, "I16"},        {26, "I32"},        {27, "I64"},   {28, "F64"},   {31, "Q4_0_4_4"},
    {32, "Q4_0_4_8"},   {33, "Q4_0_8_8"},   {34, "TQ1_0"}, {35, "TQ2_0"}, {36, "IQ4_NL_4_4"},
    {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}, {40, "NVFP4"}, {41, "Q1_0"},  {43, "F8_E4M3"},
});

constexpr std::optional<std::string_view> other_tensor_type_name(uint32_t id) {
  for (const auto& [other, name] : kOtherTensorTypes) {
    if (other == id) return name;
  }
  return std::nullopt;
}

}  // namespace varve

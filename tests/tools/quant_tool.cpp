// quant_tool quantize|dequantize TYPE WEIGHTS: converts between F32 and blocks, from standard input
// to standard output.

#include <cstdio>
#include <string>
#include <vector>

#include "kernels/quant/convert.h"

int main(int argc, char** argv) {
  const auto type = argc == 4 ? varve::tensor_type_from_name(argv[2]) : std::nullopt;
  if (!type) return 2;
  std::vector<float> values(std::stoul(argv[3]));
  std::vector<std::byte> blocks(varve::row_bytes(*type, values.size()));
  const bool quantizing = std::string_view(argv[1]) == "quantize";
  std::span<std::byte> input = blocks;
  std::span<std::byte> output = std::as_writable_bytes(std::span(values));
  if (quantizing) std::swap(input, output);

  if (std::fread(input.data(), 1, input.size(), stdin) != input.size()) return 2;
  if (quantizing) {
    varve::quant::quantize(*type, values, blocks);
  } else {
    varve::quant::dequantize(*type, blocks, values);
  }
  return std::fwrite(output.data(), 1, output.size(), stdout) == output.size() ? 0 : 1;
}

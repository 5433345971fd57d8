#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include "kernels/ops/operands.h"

namespace varve::peers {

// Rounds each row of `input`, and multiplies a matrix by them, on the calling thread.
using Multiply = std::function<void(const std::byte* weights, std::span<const float> input,
                                    std::span<float> output)>;

// The CPU products of ik_llama.cpp, from its libggml.so. Failures are std::runtime_error.
class IkLibrary {
 public:
  explicit IkLibrary(const char* path);

  static bool has(TensorType type) { return type != TensorType::q2_0; }

  // For matrices of this type and size, as a file holds them.
  Multiply product(const ops::Matrix& shape) const;
  // Interleaves the rows of `weights`, as its --run-time-repack does with the types that it can.
  Multiply repacked_product(const ops::Matrix& shape, std::span<std::byte> weights) const;

 private:
  template <class Function>
  Function* find(const char* name) const;
  void* open_context(size_t bytes) const;
  Multiply product(const ops::Matrix& shape, int32_t stored_type) const;

  void* handle_;
};

}  // namespace varve::peers

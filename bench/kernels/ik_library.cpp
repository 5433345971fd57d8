#include "bench/kernels/ik_library.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstring>
#include <stdexcept>
#include <vector>

namespace varve::peers {
namespace {

// A format of the library's for activations.
struct Rounding {
  int32_t type;
  const char* function;
};

// It has one for each type of weights, and refuses the others.
Rounding rounding_for(TensorType type, bool repacked) {
  using enum TensorType;
  const bool has_minima = type == q4_k || type == q5_k;
  if (repacked && (has_minima || type == iq4_xs)) return {148, "quantize_row_q8_K32"};
  if (has_minima || info_of(type).block_weights == 32) return {99, "quantize_row_q8_2_x4"};
  return {15, "iqk_quantize_row_q8_K"};
}

}  // namespace

template <class Function>
Function* IkLibrary::find(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr) throw std::runtime_error(::dlerror());
  return reinterpret_cast<Function*>(address);
}

IkLibrary::IkLibrary(const char* path) : handle_(::dlopen(path, RTLD_NOW)) {
  if (handle_ == nullptr) throw std::runtime_error(::dlerror());
  // The first context fills the library's tables.
  find<void(void*)>("ggml_free")(open_context(4096));
}

void* IkLibrary::open_context(size_t bytes) const {
  struct Request {
    size_t bytes;
    void* memory = nullptr;
    bool without_data = false;
  };
  return find<void*(Request)>("ggml_init")({bytes});
}

Multiply IkLibrary::product(const ops::Matrix& shape) const {
  return product(shape, static_cast<int32_t>(shape.type));
}

Multiply IkLibrary::repacked_product(const ops::Matrix& shape, std::span<std::byte> weights) const {
  void* context = open_context(weights.size() + 4096);
  void* tensor = find<void*(void*, TensorType, int64_t, int64_t)>("ggml_new_tensor_2d")(
      context, shape.type, shape.columns, shape.rows);
  void* data = find<void*(void*)>("ggml_get_data")(tensor);
  const int32_t stored_type = find<int32_t(void*)>("iqk_repacked_type")(tensor);
  std::memcpy(data, weights.data(), weights.size());
  find<void(void*)>("iqk_repack_tensor")(tensor);
  std::memcpy(weights.data(), data, weights.size());
  find<void(void*)>("ggml_free")(context);
  return product(shape, stored_type);
}

Multiply IkLibrary::product(const ops::Matrix& shape, int32_t stored_type) const {
  const Rounding rounding =
      rounding_for(shape.type, stored_type != static_cast<int32_t>(shape.type));
  const auto round = find<void(const float*, void*, int64_t)>(rounding.function);
  const auto multiply =
      find<bool(int64_t, int64_t, int64_t, int32_t, const void*, int64_t, int32_t, const void*,
                int64_t, float*, int64_t, int32_t, int32_t)>("iqk_mul_mat");
  const size_t stride =
      find<size_t(int32_t, int64_t)>("ggml_row_size")(rounding.type, shape.columns);
  return
      [=, rounded = std::vector<std::byte>()](
          const std::byte* weights, std::span<const float> input, std::span<float> output) mutable {
        const size_t tokens = input.size() / shape.columns;
        // In its graphs they begin on a cache line too.
        rounded.resize(tokens * stride + 64);
        std::byte* first = rounded.data() + -reinterpret_cast<uintptr_t>(rounded.data()) % 64;
        for (size_t i = 0; i < tokens; ++i) {
          round(&input[i * shape.columns], first + i * stride, shape.columns);
        }
        if (!multiply(shape.rows, tokens, shape.columns, stored_type, weights,
                      row_bytes(shape.type, shape.columns), rounding.type, first, stride,
                      output.data(), shape.rows, 0, 1)) {
          throw std::runtime_error(fmt::format("the peer refuses {}", info_of(shape.type).name));
        }
      };
}

}  // namespace varve::peers

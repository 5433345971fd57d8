#include "kernels/gpu/matvec.cuh"

namespace varve::gpu {

void enqueue_float_matvec(Launcher& launcher, Products products, const float* input) {
  const FloatRows rows{input, products.columns};
  const bool wide = products.columns % 8 == 0 && reinterpret_cast<uintptr_t>(input) % 16 == 0;
  quant::visit_format(products.type, [&]<class F>(F) {
    if constexpr (!F::kQuantized) {
      if (wide) return enqueue_matvec<FloatDots<F>>(launcher, products, rows);
      enqueue_matvec<NarrowFloatDots<F>>(launcher, products, rows);
    }
  });
}

}  // namespace varve::gpu

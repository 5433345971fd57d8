#include "kernels/gpu/matvec.cuh"

namespace varve::gpu {

void enqueue_quantized_matvec(Launcher& launcher, Products products, RoundedRows input) {
  quant::visit_format(products.type, [&]<class F>(F) {
    if constexpr (F::kQuantized) enqueue_matvec<QuantizedDots<F>>(launcher, products, input);
  });
}

}  // namespace varve::gpu

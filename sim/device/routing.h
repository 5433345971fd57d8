#pragma once

#include <cstdint>
#include <vector>

#include "engine/runtime/random.h"

namespace varve::sim {

// Which experts tokens choose where there is no router. Each layer ranks its experts in its own
// order, and rank r is chosen in proportion to 1 / (r + 2). Of 512 experts the best fifth then
// takes about two thirds of the choices, and the best half seven eighths, as published hit rates
// of Flash-Next have it.
class Popularity {
 public:
  explicit Popularity(Random random) : orders_(random) {}

  // Adds to `counts`, which has an entry per expert, the choices of `rows` rows of `used` each.
  void choose(int32_t layer, int32_t rows, int32_t used, Random& random,
              std::vector<int32_t>& counts);

 private:
  const std::vector<uint16_t>& urn(int32_t layer, int32_t experts);

  Random orders_;
  int32_t experts_ = 0;
  std::vector<std::vector<uint16_t>> urns_;  // by layer: each expert as often as it is popular
  std::vector<int32_t> last_row_;            // by expert
};

}  // namespace varve::sim

#include "engine/model/rope.h"

#include <cmath>

namespace varve {

ops::Rope read_rope(Hyperparameters& keys, Weights& weights, int32_t head_size,
                    ops::RopePairing pairing) {
  const int32_t dimensions = keys.count("rope.dimension_count", head_size, head_size);
  keys.require(dimensions % 2 == 0, "an odd number of RoPE dimensions");
  const double base = keys.number("rope.freq_base", 10000);
  const std::string scaling = keys.text("rope.scaling.type", "none");
  keys.require(scaling == "none" || scaling == "linear", "RoPE scaling of type " + scaling);
  const double stretch = scaling == "linear" ? keys.number("rope.scaling.factor", 1) : 1;

  const int32_t pairs = dimensions / 2;
  const std::vector<float> divisors = weights.has("rope_freqs.weight")
                                          ? weights.read_floats("rope_freqs.weight", pairs)
                                          : std::vector<float>(pairs, 1);
  std::vector<float> frequencies(pairs);
  for (int32_t i = 0; i < pairs; ++i) {
    frequencies[i] =
        static_cast<float>(std::pow(base, -2.0 * i / dimensions) / divisors[i] / stretch);
  }
  return {pairing, weights.constant(std::move(frequencies))};
}

}  // namespace varve

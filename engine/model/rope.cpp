#include "engine/model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace varve {
namespace {

// YaRN slows the pairs that turn less than `beta_slow` times in the trained context, leaves alone
// those that turn more than `beta_fast` times, and blends the ones between. Returns each pair's
// share of the slowing.
std::vector<double> yarn_shares(const arch::Geometry& geometry) {
  const arch::RopeScaling& scaling = geometry.attention.scaling;
  const int32_t dimensions = geometry.attention.rope_size;
  const double base = geometry.attention.rope_base;
  const double trained = scaling.original_context > 0 ? scaling.original_context : geometry.context;
  const auto pair_that_turns = [&](double times) {
    return dimensions * std::log(trained / (2 * std::numbers::pi * times)) / (2 * std::log(base));
  };
  const double first = std::max(std::floor(pair_that_turns(scaling.beta_fast)), 0.0);
  const double last = std::min(std::ceil(pair_that_turns(scaling.beta_slow)), dimensions - 1.0);
  std::vector<double> shares(dimensions / 2);
  for (int32_t i = 0; i < dimensions / 2; ++i) {
    shares[i] = std::clamp((i - first) / std::max(last - first, 1e-3), 0.0, 1.0);
  }
  return shares;
}

}  // namespace

ops::Rope read_rope(const arch::Geometry& geometry, Weights& weights) {
  const arch::RopeScaling& scaling = geometry.attention.scaling;
  const bool yarn = scaling.kind == arch::RopeScaling::Kind::yarn;
  const int32_t dimensions = geometry.attention.rope_size;
  const double base = geometry.attention.rope_base;
  const int32_t pairs = dimensions / 2;
  const std::vector<float> divisors = weights.has("rope_freqs.weight")
                                          ? weights.read_floats("rope_freqs.weight", pairs)
                                          : std::vector<float>(pairs, 1);
  const std::vector<double> slowed = yarn ? yarn_shares(geometry) : std::vector<double>(pairs, 1);
  std::vector<float> frequencies(pairs);
  for (int32_t i = 0; i < pairs; ++i) {
    const double trained = std::pow(base, -2.0 * i / dimensions) / divisors[i];
    frequencies[i] =
        static_cast<float>(trained * (1 - slowed[i]) + trained / scaling.factor * slowed[i]);
  }
  return {geometry.features().adjacent_rope ? ops::RopePairing::adjacent : ops::RopePairing::halves,
          weights.constant(std::move(frequencies)),
          static_cast<float>(yarn ? scaling.magnitude : 1)};
}

}  // namespace varve

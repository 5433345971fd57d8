#include "kernels/math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "kernels/quant/convert.h"

namespace varve {
namespace {

// The worst relative error, in units of 2^-23, over evenly spaced arguments.
double worst_error(float (*function)(float), double (*exact)(double), double low, double high) {
  constexpr int32_t kSteps = 50021;
  double worst = 0;
  for (int32_t i = 0; i <= kSteps; ++i) {
    const auto x = static_cast<float>(low + (high - low) * i / kSteps);
    const double error = std::abs(function(x) / exact(x) - 1) * 0x1p23;
    worst = error <= worst ? worst : std::isnan(error) ? INFINITY : error;
  }
  return worst;
}

TEST(Math, FunctionsAreAccurate) {
  EXPECT_LT(worst_error(math::exp, std::exp, -87, 88), 1);
  EXPECT_LT(worst_error(math::log, std::log, 1e-30, 2.1), 2);
  EXPECT_LT(worst_error(math::log, std::log, 2, 1e9), 2);
  EXPECT_LT(
      worst_error(math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -80, 90), 2);
  EXPECT_LT(worst_error(math::silu, [](double x) { return x / (1 + std::exp(-x)); }, -80, 90), 2);
  EXPECT_LT(
      worst_error(math::softplus, [](double x) { return std::log1p(std::exp(x)); }, -80, 90), 4);
}

TEST(Math, FunctionsHaveTheRightLimits) {
  EXPECT_EQ(math::exp(0), 1);
  EXPECT_EQ(math::exp(-INFINITY), 0);
  EXPECT_EQ(math::exp(1e9), INFINITY);
  EXPECT_EQ(math::log(1), 0);
  EXPECT_EQ(math::sigmoid(-1e9), 0);
  EXPECT_EQ(math::silu(-1e9), 0);
  EXPECT_EQ(math::softplus(1e9), 1e9);
  for (const auto function : {math::exp, math::log, math::sigmoid, math::silu, math::softplus}) {
    EXPECT_TRUE(std::isnan(function(NAN)));
  }
}

TEST(Math, SinAndCosHoldForLargeAngles) {
  double worst = 0;
  for (int32_t i = -100000; i <= 100000; ++i) {
    const auto angle = static_cast<float>(2e-9 * i * i * i);
    const math::SinCos turn = math::sin_cos(angle);
    worst = std::max({worst, std::abs(turn.sin - std::sin(double{angle})),
                      std::abs(turn.cos - std::cos(double{angle}))});
  }
  EXPECT_LT(worst, 2e-7);
}

TEST(Math, EveryHalfSurvivesARoundTrip) {
  for (uint32_t half = 0; half < 65536; ++half) {
    const float value = math::from_f16(half);
    ASSERT_TRUE(std::isnan(value) ? std::isnan(math::from_f16(math::to_f16(value)))
                                  : math::to_f16(value) == half)
        << half;
  }
}

TEST(RandomWeights, HaveTheDeviationAskedFor) {
  for (const TensorTypeInfo& info : kTensorTypes) {
    std::vector<float> values(1 << 16);
    std::vector<std::byte> bytes(row_bytes(info.type, values.size()));
    quant::fill_random(info.type, 7, 0.02F, bytes);
    quant::dequantize(info.type, bytes, values);
    double sum = 0;
    double squares = 0;
    for (const float value : values) sum += value, squares += value * value;
    EXPECT_NEAR(sum / values.size(), 0, 0.002) << info.name;
    EXPECT_NEAR(std::sqrt(squares / values.size()), 0.02, 0.004) << info.name;
  }
}

}  // namespace
}  // namespace varve

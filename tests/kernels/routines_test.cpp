// Routines that the operations tested beside this file do not reach with every size.

#include "kernels/cpu/routines.h"

#include <gtest/gtest.h>

#include "tests/kernels/property.h"

namespace varve::cpu {
namespace {

// `compute` returns what some routines give.
void require_same_on_every_isa(const std::function<std::vector<float>(const Routines&)>& compute) {
  const std::vector<float> expected = compute(routines(Isa::scalar));
  for (const Isa isa : available_isas()) require_same_bits(compute(routines(isa)), expected, isa);
}

TEST(Routines, GatesHaveTheSameBitsAndWriteNothingPastTheEnd) {
  check_property(100, [] {
    const int32_t count = draw(0, 70);
    const std::vector<float> gates = draw_floats(count, draw_one_of({1.0F, 80.0F}));
    const std::vector<float> values = draw_floats(count + 20);
    const auto gate = draw_flag() ? &Routines::gate : &Routines::sigmoid_gate;
    require_same_on_every_isa([&](const Routines& each) {
      std::vector<float> output = values;
      (each.*gate)(gates.data(), output.data(), count, output.data());
      return output;
    });
  });
}

TEST(Routines, DeltaNetStepsHaveTheSameBits) {
  check_property(20, [] {
    const int32_t size = draw_one_of({32, 64, 128});
    const std::vector<float> inputs = draw_floats(3 * size);
    const std::vector<float> before = draw_floats((size + 1) * kStripColumns);
    require_same_on_every_isa([&](const Routines& each) {
      std::vector<float> after = before;
      auto* strip = reinterpret_cast<StripRow*>(after.data());
      each.step_strip({inputs.data(), &inputs[size], &inputs[2 * size], 0.9F, 0.3F}, size, strip,
                      strip[size]);
      return after;
    });
  });
}

}  // namespace
}  // namespace varve::cpu

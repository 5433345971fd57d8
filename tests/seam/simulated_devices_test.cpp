#include "sim/device/hardware.h"
#include "tests/seam/checks.h"
#include "tests/support/simulated_hardware.h"

namespace varve::conformance {
namespace {

class SimulatedDevice : public testing::TestWithParam<DeviceCheck> {
 protected:
  // The checks use the devices rightly, so the simulator must find nothing wrong either.
  static void check(DeviceKind kind, sim::DeviceMode mode) {
    for (uint64_t seed = 1; seed <= 5; ++seed) {
      SimulatedHardware simulated({must(sim::find_profile("rtx-5070")), mode, 0.3}, seed);
      simulated.run([&](Runtime& runtime, DeviceProvider& devices) {
        must(runtime.files().make_directories("/tmp"));
        must(run_check(GetParam(),
                       {runtime, devices, {kind}, "/tmp", mode == sim::DeviceMode::exact}));
        EXPECT_EQ(simulated.hardware.live_buffers(), 0);
      });
      ASSERT_EQ(simulated.violations(), "") << "seed " << seed;
    }
  }
};

TEST_P(SimulatedDevice, ExactGpu) { check(DeviceKind::cuda, sim::DeviceMode::exact); }
TEST_P(SimulatedDevice, ExactCpu) { check(DeviceKind::cpu, sim::DeviceMode::exact); }
TEST_P(SimulatedDevice, ShapeGpu) { check(DeviceKind::cuda, sim::DeviceMode::shape); }
TEST_P(SimulatedDevice, ShapeCpu) { check(DeviceKind::cpu, sim::DeviceMode::shape); }

INSTANTIATE_TEST_SUITE_P(Conformance, SimulatedDevice, testing::ValuesIn(device_checks()),
                         name_of_check);

}  // namespace
}  // namespace varve::conformance

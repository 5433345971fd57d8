#pragma once

#include <functional>
#include <string>

#include "sim/device/hardware.h"
#include "sim/runtime/machine.h"
#include "tests/support/results.h"

namespace varve {

// A simulated machine with devices, on which a test runs functions as processes.
struct SimulatedHardware {
  using Body = std::function<void(Runtime&, DeviceProvider&)>;

  explicit SimulatedHardware(const sim::HardwareSpec& spec, uint64_t seed = 1)
      : machine({.seed = seed, .ram_bytes = spec.profile.usable_ram_bytes()}),
        hardware(machine.scheduler(), spec) {}
  ~SimulatedHardware() { machine.power_off(); }

  sim::Process& start(const Body& body) {
    return machine.start("test", sim::Tasking::threads,
                         [this, body](Runtime& runtime, sim::Process& process) {
                           body(runtime, *hardware.provider(process));
                           return 0;
                         });
  }
  void run(const Body& body) {
    EXPECT_TRUE(machine.run_until_exit(start(body))) << machine.describe_tasks();
  }

  // A line for each; an exception that left a body is one too.
  std::string violations() {
    std::string text;
    for (const sim::Violation& violation : machine.scheduler().violations())
      text += violation.detail + "\n";
    return text;
  }

  sim::Machine machine;
  sim::Hardware hardware;
};

}  // namespace varve

#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/hardware/host.h"
#include "sim/device/hardware.h"
#include "sim/runtime/machine.h"

namespace varve::sim {

// A profile's machine, in shape mode, in place of the real one. Its programs can read the real
// files, and their log is the real log. What they write goes with the machine.
class SimulatedHost {
 public:
  using Program = std::function<int(Runtime&, DeviceProvider&)>;

  SimulatedHost(Runtime& real, Profile profile, std::optional<AnswerEnd> answer_end = {},
                DeviceMode mode = DeviceMode::shape);
  ~SimulatedHost() { machine_.power_off(); }

  // As a child, to which `make_link` gives its ParentLink.
  Process& start(Program program, const std::function<ParentLink(Process&)>& make_link);
  // In virtual time, as fast as it can be simulated.
  int run(Program program);
  // The exit status of a process that has exited. Misuse of the devices is logged, and is a
  // failure.
  int finish(const Process& process);

  Machine& machine() { return machine_; }

 private:
  void borrow_file(const std::string& path);

  Runtime& real_;
  std::vector<std::shared_ptr<Pages>> borrowed_;  // held here too, so that a write copies them
  Machine machine_;
  Hardware hardware_;
};

// In virtual time. Returns the program's exit status.
Result<int> run_on_simulated_host(Runtime& real, const std::string& profile_name,
                                  const HostProgram& program);

}  // namespace varve::sim

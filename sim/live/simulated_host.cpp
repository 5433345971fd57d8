#include "sim/live/simulated_host.h"

#include <algorithm>

namespace varve::sim {

SimulatedHost::SimulatedHost(Runtime& real, Profile profile, std::optional<AnswerEnd> answer_end,
                             DeviceMode mode)
    : real_(real),
      machine_({.ram_bytes = profile.usable_ram_bytes()}),
      hardware_(machine_.scheduler(), {.profile = std::move(profile),
                                       .mode = mode,
                                       .late_chance = 0,
                                       .answer_end = answer_end}) {
  machine_.on_log = [&real](const LogLine& line) {
    real.log(line.level, line.event, line.text, line.fields);
  };
  machine_.disk().find_elsewhere = [this](const std::string& path) { borrow_file(path); };
}

void SimulatedHost::borrow_file(const std::string& path) {
  const auto file = real_.files().open(path, OpenMode::read);
  if (!file.ok()) return;
  const Result<FileStamp> stamp = (*file)->stamp();
  auto mapping = (*file)->map();
  if (!stamp.ok() || !mapping.ok()) return;
  borrowed_.push_back(std::make_shared<Pages>(*std::move(mapping)));
  machine_.disk().install(path, borrowed_.back(), *stamp);
}

Process& SimulatedHost::start(Program program,
                              const std::function<ParentLink(Process&)>& make_link) {
  machine_.child_program = [this, program = std::move(program)](Runtime& runtime, Process& process,
                                                                const auto& /*arguments*/) {
    return program(runtime, *hardware_.provider(process));
  };
  return machine_.start_child({"engine"}, make_link);
}

int SimulatedHost::run(Program program) {
  const Process& process = start(std::move(program), [](Process&) { return ParentLink(); });
  VARVE_CHECK(machine_.run_until_exit(process));
  return finish(process);
}

int SimulatedHost::finish(const Process& process) {
  const std::vector<Violation>& violations = machine_.scheduler().violations();
  for (const Violation& violation : violations) {
    real_.log(LogLevel::error, "simulator_violation",
              "the simulator found a fault in varve: " + violation.detail);
  }
  return violations.empty() ? process.status()->code : std::max(process.status()->code, 1);
}

Result<int> run_on_simulated_host(Runtime& real, const std::string& profile_name,
                                  const HostProgram& program) {
  VARVE_ASSIGN(const Profile profile, load_profile(real.files(), profile_name));
  return SimulatedHost(real, profile).run([&](Runtime& runtime, DeviceProvider& devices) {
    return program({.runtime = runtime,
                    .devices = devices,
                    .system = fmt::format("the simulated machine '{}'", profile.name),
                    .cores = profile.cpu.cores,
                    .computes = false,
                    .loads_driver = false});
  });
}

}  // namespace varve::sim

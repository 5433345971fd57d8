#include "sim/runtime/machine.h"

#include <algorithm>

#include "engine/seam/log_text.h"
#include "sim/runtime/sim_runtime.h"

namespace varve::sim {

LogLine LogLine::of(Duration when, std::string process, const LogRecord& record) {
  return {when,
          std::move(process),
          record.level,
          escape_for_log(record.text),
          std::string(record.event),
          {record.fields.begin(), record.fields.end()}};
}

std::string LogLine::field(std::string_view key) const {
  const auto found = std::ranges::find(fields, key, &LogField::key);
  return found == fields.end() ? "" : found->value_text();
}

Machine::Machine(MachineSpec spec)
    : spec_(std::move(spec)),
      scheduler_(spec_.seed, spec_.scheduling, spec_.stacks),
      ram_{.total_bytes = spec_.ram_bytes},
      disk_(spec_.disk_bytes),
      network_(spec_.network) {}

Machine::~Machine() { power_off(); }

Process& Machine::start(std::string name, Tasking tasking, Program program) {
  Process& process = add_process(std::move(name), tasking);
  run_program(process, std::move(program), {});
  return process;
}

Process& Machine::start_child(const std::vector<std::string>& arguments,
                              const std::function<ParentLink(Process&)>& make_link) {
  VARVE_CHECK(child_program && !arguments.empty());
  Process& process = add_process(arguments.front(), Tasking::threads);
  const auto program = [this, arguments](Runtime& runtime, Process& self) {
    return child_program(runtime, self, arguments);
  };
  ParentLink link = make_link(process);
  if (on_child) on_child(process, link);
  run_program(process, program, std::move(link));
  return process;
}

bool Machine::run_until_exit(const Process& process, Instant limit) {
  return scheduler_.run_until([&] { return process.exited(); }, limit);
}

void Machine::power_off() {
  for (const auto& process : processes_) process->die({.signal = kSigKill});
  for (const auto& process : processes_) run_until_exit(*process);
}

std::string Machine::describe_tasks() const {
  std::string text;
  for (const auto& process : processes_) text += process->describe_tasks();
  return text;
}

Process& Machine::add_process(std::string name, Tasking tasking) {
  const int pid = static_cast<int>(processes_.size()) + 1;
  return *processes_.emplace_back(
      std::make_unique<Process>(scheduler_, ram_, std::move(name), pid, tasking));
}

void Machine::run_program(Process& process, Program program, ParentLink link) {
  // The first task holds the runtime, and is the last to be unwound.
  const std::shared_ptr<Runtime> runtime = make_runtime(*this, process, std::move(link));
  process.spawn("main", [runtime, &process, program = std::move(program)] {
    process.exit({.code = program(*runtime, process)});
  });
}

}  // namespace varve::sim

// The simulated operating system: the Runtime half of the seam. Every process of a machine runs on
// one real thread, in virtual time, and all chance comes from the seed, so a run can be repeated.
//
// By itself it produces:
// - any order of tasks that a real machine could, and tasks that lose their core for a while;
// - reads and writes on sockets that move only some of their bytes, and full socket buffers;
// - RAM, disk space and descriptors that run out;
// - death at any seam call, with a delay before the dead process's memory is given back.
//
// All other faults are added by the wrappers in faults/.
//
// Start with Machine, which owns the Scheduler (time and tasks), the Disk, the Network and each
// Process.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "engine/seam/runtime.h"
#include "sim/runtime/disk.h"
#include "sim/runtime/network.h"
#include "sim/runtime/process.h"
#include "sim/runtime/scheduler.h"

namespace varve::sim {

struct MachineSpec {
  uint64_t seed = 0;
  Scheduling scheduling;
  NetworkSpec network;
  uint64_t ram_bytes = 64 * kGiB;
  uint64_t disk_bytes = 1024 * kGiB;
  // Larger shared memory takes none of the host's until it is written to, at a price: what a dead
  // process's destructors write there is not hidden.
  uint64_t sparse_above_bytes = UINT64_MAX;
  std::map<std::string, std::string> environment;
  std::shared_ptr<StackPool> stacks;
};

struct LogLine {
  Duration when{};  // since the start
  std::string process;
  LogLevel level = LogLevel::info;
  std::string text;  // only to be shown, and for `expect.log`
  std::string event;
  LogFields fields;

  static LogLine of(Duration when, std::string process, const LogRecord& record);
  // As text, or empty if the line has no such field.
  std::string field(std::string_view key) const;
};

// A process's main function, which returns its exit code.
using Program = std::function<int(Runtime&, Process&)>;

// A simulated computer: processes, each with its own Runtime, over one disk and one network.
//
//   Machine machine({.seed = 7});
//   Process& hello = machine.start("hello", Tasking::threads, [](Runtime& runtime, Process&) {
//     runtime.sleep(runtime.within(1h, "nothing"));
//     return 0;
//   });
//   machine.run_until_exit(hello);
class Machine {
 public:
  explicit Machine(MachineSpec spec);
  ~Machine();

  // An exception that leaves a task is a violation, and aborts the process.
  Process& start(std::string name, Tasking tasking, Program program);
  // False if it has not exited by `limit`, or waits for something that cannot happen.
  bool run_until_exit(const Process& process, Instant limit = Instant::max());
  // Kills what still runs and cleans up after it. Call it before destroying what processes use.
  void power_off();

  // What Runtime::start_child runs, with threads. The process is named by the first argument.
  std::function<int(Runtime&, Process&, const std::vector<std::string>& arguments)> child_program;
  // May look at, or wrap, what a child is about to be given.
  std::function<void(Process&, ParentLink&)> on_child;
  // Gets each line as it is logged.
  std::function<void(const LogLine&)> on_log;

  Scheduler& scheduler() { return scheduler_; }
  Ram& ram() { return ram_; }
  Disk& disk() { return disk_; }
  Network& network() { return network_; }
  const MachineSpec& spec() const { return spec_; }
  // All that ever ran, in the order of their starts.
  std::string describe_tasks() const;

  // For Runtime::start_child: `make_link` gives the new process its side of the link.
  Process& start_child(const std::vector<std::string>& arguments,
                       const std::function<ParentLink(Process&)>& make_link);

 private:
  Process& add_process(std::string name, Tasking tasking);
  void run_program(Process& process, Program program, ParentLink link);

  MachineSpec spec_;
  Scheduler scheduler_;
  Ram ram_;
  Disk disk_;
  Network network_;
  std::vector<std::unique_ptr<Process>> processes_;
};

}  // namespace varve::sim

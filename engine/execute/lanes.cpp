#include "engine/execute/lanes.h"

#include <utility>

namespace varve {

Status Lanes::open(const Watch& watch, Device& device, Flag progress_flag) {
  VARVE_ASSIGN(main_, WatchedStream::create(watch, device, progress_flag));
  return {};
}

Status Lanes::open_host(const Watch& watch, Device& host, Flag progress_flag,
                        experts::Tiers& tiers) {
  VARVE_ASSIGN(host_, WatchedStream::create(watch, host, progress_flag));
  tiers_ = &tiers;
  return {};
}

void Lanes::begin(const Label& label, int32_t first_unit) {
  if (host_) host_->begin(label);
  main_->begin(label, first_unit);
}

// The CPU's part goes first: the device's submissions block if its queue is full, and it may be
// waiting for the CPU.
Status Lanes::submit(const Program& program, const StepGraphs* graphs) {
  for (const Operation& operation : program.host_operations) {
    VARVE_TRY(host_->stream().submit(operation));
  }
  const bool has_host_graph = graphs != nullptr && graphs->host;
  if (has_host_graph) VARVE_TRY(host_->launch(*graphs->host));
  host_has_work_ = has_host_graph || !program.host_operations.empty();

  VARVE_TRY(main_->submit(program, [this](const Operation& operation, Stream& stream) {
    return tiers_ == nullptr ? stream.submit(operation) : tiers_->submit(operation, stream);
  }));
  return graphs == nullptr ? Status() : main_->launch(*graphs->device);
}

Status Lanes::finish(std::string_view what) {
  Status finished = main_->finish(what);
  if (!std::exchange(host_has_work_, false)) return finished;
  // A stream that has failed still raises its flags, so the device's success says nothing of it.
  if (finished.ok()) return host_->finish(what);
  return make_error(finished.error().code, "{}; {}", finished.error().message,
                    tiers_->describe_handovers());
}

Status Lanes::run(const Program& program, std::string_view what) {
  begin(program.label);
  VARVE_TRY(submit(program));
  return finish(what);
}

}  // namespace varve

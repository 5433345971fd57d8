#include "engine/seam/kernel_checks/workbench.h"

#include <algorithm>

namespace varve::kernel_checks {

Workbench::Workbench(Device& device, Instant deadline)
    : device_(device), deadline_(deadline), status_(start()) {}

Status Workbench::start() {
  VARVE_ASSIGN(stream_, device_.create_stream("kernel check"));
  VARVE_ASSIGN(done_, device_.create_event());
  VARVE_ASSIGN(staging_, allocate(MemoryKind::pinned, kMiB));
  return {};
}

Result<Out<std::byte>> Workbench::allocate(MemoryKind kind, uint64_t bytes) {
  VARVE_ASSIGN(auto buffer, device_.allocate(kind, bytes, "kernel check"));
  return buffers_.emplace_back(std::move(buffer))->region();
}

Status Workbench::finish(const Operation& operation) {
  VARVE_TRY(stream_->submit(operation));
  VARVE_TRY(stream_->record(*done_));
  return done_->wait({name_of(operation), deadline_});
}

void Workbench::run(const ops::Kernel& kernel) {
  if (status_.ok()) status_ = finish({kernel});
}

Status Workbench::finish_graph(std::span<const Operation> operations) {
  VARVE_ASSIGN(const auto graph, device_.create_graph(operations));
  VARVE_TRY(stream_->launch(*graph, {}));
  VARVE_TRY(stream_->record(*done_));
  return done_->wait({"a graph", deadline_});
}

void Workbench::run_as_graph(std::span<const Operation> operations) {
  if (status_.ok()) status_ = finish_graph(operations);
}

Flag Workbench::new_flag(uint32_t value) {
  if (!status_.ok()) return {};
  const Result<Out<std::byte>> word = allocate(MemoryKind::pinned, sizeof value);
  status_ = word.status();
  if (!status_.ok()) return {};
  const Flag flag{word->as<uint32_t>().data};
  device_.set_flag(flag, value);
  return flag;
}

Out<std::byte> Workbench::upload_bytes(std::span<const std::byte> bytes) {
  if (!status_.ok() || bytes.empty()) return {};
  const Result<Out<std::byte>> region = allocate(MemoryKind::device, bytes.size());
  status_ = region.status();
  for (uint64_t at = 0; status_.ok() && at < bytes.size(); at += staging_.count) {
    const uint64_t size = std::min(staging_.count, bytes.size() - at);
    device_.write_bytes(staging_.first(size), bytes.subspan(at, size));
    status_ = finish({ops::Copy{staging_.first(size), region->slice(at, size)}});
  }
  return status_.ok() ? *region : Out<std::byte>{};
}

void Workbench::download_bytes(In<std::byte> region, std::span<std::byte> into) {
  for (uint64_t at = 0; status_.ok() && at < into.size(); at += staging_.count) {
    const uint64_t size = std::min(staging_.count, into.size() - at);
    status_ = finish({ops::Copy{region.slice(at, size), staging_.first(size)}});
    if (status_.ok()) device_.read_bytes(staging_.first(size), into.subspan(at, size));
  }
}

}  // namespace varve::kernel_checks

#include "engine/experts/host_experts.h"

#include <algorithm>

#include "engine/experts/expert_block.h"

namespace varve::experts {
namespace {

// Runs transfers in programs small enough that a slow disk still shows progress.
class Loader {
 public:
  static constexpr uint64_t kProgramBytes = 32 * kMiB;

  Loader(ops::Worker worker, const RunProgram& run) : worker_(worker), run_(run) {}

  // `piece(offset, bytes)` is the operation for a part of the transfer.
  template <class Piece>
  Status add(uint64_t total_bytes, const Piece& piece) {
    for (uint64_t offset = 0; offset < total_bytes;) {
      const uint64_t bytes = std::min(total_bytes - offset, kProgramBytes - bytes_);
      program_.add_for(worker_, piece(offset, bytes));
      offset += bytes;
      bytes_ += bytes;
      if (bytes_ == kProgramBytes) VARVE_TRY(flush());
    }
    return {};
  }

  Status flush() {
    if (std::exchange(bytes_, 0) == 0) return {};
    return run_(std::exchange(program_, {program_.label}));
  }

 private:
  ops::Worker worker_;
  const RunProgram& run_;
  Program program_{{"load"}};
  uint64_t bytes_ = 0;
};

// Each matrix is a small copy, whose threads would queue up for the same page table. So a program
// pages its part of the file in first.
Status gather(const ExpertLayer& layer, int32_t experts, const ExpertBlock& block,
              const RunProgram& run) {
  const auto at_once = static_cast<int32_t>(Loader::kProgramBytes / layer.cached_bytes() + 1);
  for (int32_t first = 0; first < experts; first += at_once) {
    const int32_t count = std::min(at_once, experts - first);
    Program program{{"load"}};
    for (const ops::MatrixStack& stack : {layer.gate, layer.up, layer.down}) {
      const uint64_t bytes = (count - 1) * stack.stride_bytes + stack.matrix_bytes;
      program.add_for(ops::Worker::host,
                      ops::PageIn{stack.data.slice(first * stack.stride_bytes, bytes)});
    }
    std::vector<ops::Copy> copies;
    block.fill(layer, first, count, first, copies);
    for (const ops::Copy& copy : copies) program.add_for(ops::Worker::host, copy);
    VARVE_TRY(run(program));
  }
  return {};
}

}  // namespace

Status page_in(std::span<const ExpertLayer> layers, ops::Worker worker, const RunProgram& run) {
  Loader loader(worker, run);
  for (const ExpertLayer& layer : layers) {
    for (const In<std::byte> data : {layer.gate.data, layer.up.data, layer.down.data}) {
      VARVE_TRY(loader.add(data.count, [&](uint64_t offset, uint64_t bytes) {
        return ops::PageIn{data.slice(offset, bytes)};
      }));
    }
  }
  return loader.flush();
}

Status run_copies(std::span<const ops::Copy> copies, ops::Worker worker, const RunProgram& run) {
  Loader loader(worker, run);
  for (const ops::Copy& copy : copies) {
    VARVE_TRY(loader.add(copy.from.count, [&](uint64_t offset, uint64_t bytes) {
      return ops::Copy{copy.from.slice(offset, bytes), copy.to.slice(offset, bytes)};
    }));
  }
  return loader.flush();
}

Status HostExperts::load(const Surroundings& around, const ExpertPlan& plan,
                         const RunProgram& run) {
  if (plan.home != Home::pinned) return {};
  VARVE_TRY(pin_layers(around, run));
  return page_in(std::span(experts_.layers).subspan(pinned_.size()), ops::Worker::host, run);
}

Status HostExperts::pin_layers(const Surroundings& around, const RunProgram& run) {
  for (ExpertLayer& layer : experts_.layers) {
    Result<Allocation> memory = allocate(around.pinned, around.device, MemoryKind::pinned,
                                         layer.cached_bytes() * experts_.per_layer, "experts");
    if (memory.is(ErrorCode::out_of_memory)) {
      around.runtime.log(
          LogLevel::warning, "experts_not_pinned",
          fmt::format(
              "the experts of {} of {} layers stay in pageable RAM, so prompts are slower: {}",
              experts_.layers.size() - pinned_.size(), experts_.layers.size(),
              memory.error().message),
          fields_of(memory.error(), {{"layers", experts_.layers.size() - pinned_.size()}}));
      return {};
    }
    VARVE_ASSIGN(pinned_.emplace_back(), std::move(memory));
    const ExpertBlock block(layer, experts_.per_layer, pinned_.back().region());
    VARVE_TRY(gather(layer, experts_.per_layer, block, run));
    layer = block.stacks();
  }
  return {};
}

}  // namespace varve::experts

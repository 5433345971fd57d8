#include "engine/execute/kv_pool.h"
#include "engine/protocol/reasons.h"

#include <algorithm>

namespace varve {
namespace {

bool lies_in(In<std::byte> whole, In<std::byte> part) {
  return reinterpret_cast<uintptr_t>(part.data) - reinterpret_cast<uintptr_t>(whole.data) <
         whole.count;
}

// Copies in rounds. In each, the lane that fills the bounce buffer runs before the one that empties
// it.
class Rounds {
 public:
  // Memory that was paged out comes back slowly, and that must show as progress.
  static constexpr uint64_t kLargestPiece = 2 * kMiB;

  Rounds(Lanes& lanes, Out<std::byte> bounce, bool into_pool)
      : lanes_(lanes), bounce_(bounce), into_pool_(into_pool) {}

  Status add(const ops::Copy& piece, bool pool_is_ram) {
    if (lanes_.host() == nullptr || pool_is_ram) {
      (lanes_.host() == nullptr ? on_device_ : on_host_).push_back(piece);
      return {};
    }
    if (carver_.used_bytes() + piece.to.count > bounce_.count) VARVE_TRY(finish());
    const Out<std::byte> between = carver_.take<std::byte>(piece.to.count);
    const ops::Copy first{piece.from, between};
    const ops::Copy second{between, piece.to};
    on_host_.push_back(into_pool_ ? first : second);
    join(on_device_, into_pool_ ? second : first);
    return {};
  }

  Status finish() {
    carver_ = Carver(bounce_);
    VARVE_TRY(run(into_pool_ ? ops::Worker::host : ops::Worker::device));
    return run(into_pool_ ? ops::Worker::device : ops::Worker::host);
  }

 private:
  // A recurrent state comes in over a hundred blocks, which are one range on the device.
  static void join(std::vector<ops::Copy>& copies, const ops::Copy& next) {
    const auto follows = [](In<std::byte> one, In<std::byte> other) {
      return one.data + one.count == other.data;
    };
    if (copies.empty() || !follows(copies.back().from, next.from) ||
        !follows(copies.back().to, next.to)) {
      copies.push_back(next);
      return;
    }
    copies.back().from.count += next.from.count;
    copies.back().to.count += next.to.count;
  }

  Status run(ops::Worker worker) {
    const bool host = worker == ops::Worker::host;
    std::vector<ops::Copy>& copies = host ? on_host_ : on_device_;
    if (copies.empty()) return {};
    Program program{{to_string(wire::Stage::cache)}};
    int32_t done = 0;
    for (const ops::Copy& copy : copies) {
      program.add_for(worker, copy);
      program.add_for(worker, (host ? *lanes_.host() : lanes_.main()).reached(++done));
    }
    copies.clear();
    return lanes_.run(program, "copies of cached pages");
  }

  Lanes& lanes_;
  Out<std::byte> bounce_;
  bool into_pool_;
  Carver carver_{bounce_};
  std::vector<ops::Copy> on_device_;
  std::vector<ops::Copy> on_host_;
};

}  // namespace

Status KvPool::allocate(const MemoryPlan& plan, const Take& take, Assembly::Memory& memory) {
  bytes_ = plan.footprint;
  streams_ = plan.streams_kv();
  const uint64_t sparse_bytes = bytes_.sparse_page * plan.pages;
  VARVE_ASSIGN(memory.states, take(MemoryKind::device, plan.state_bytes(), "state"));
  VARVE_ASSIGN(memory.pages,
               take(MemoryKind::device, bytes_.page * plan.pages - sparse_bytes, "kv"));
  VARVE_ASSIGN(memory.kv_window, take(MemoryKind::device, bytes_.kv_window, "kv"));
  const auto sparse = streams_ ? take(MemoryKind::pinned, sparse_bytes, "streamed kv")
                               : take(MemoryKind::device, sparse_bytes, "kv");
  if (!sparse.ok()) return streams_ ? sparse.error().because(reason::kKvNotPinned) : sparse.error();
  memory.sparse_pages = *sparse;
  pages_ = memory.pages;
  sparse_pages_ = memory.sparse_pages;
  states_ = memory.states;
  return {};
}

std::vector<Out<std::byte>> KvPool::page(int32_t index) const {
  const uint64_t rest = bytes_.page - bytes_.sparse_page;
  VARVE_CHECK(index >= 0 &&
              (index + uint64_t{1}) * bytes_.page <= pages_.count + sparse_pages_.count);
  return {pages_.slice(index * rest, rest),
          sparse_pages_.slice(index * bytes_.sparse_page, bytes_.sparse_page)};
}

Out<std::byte> KvPool::state(int32_t slot) const {
  VARVE_CHECK(slot >= 0 && (slot + uint64_t{1}) * bytes_.slot_state <= states_.count);
  return states_.slice(slot * bytes_.slot_state, bytes_.slot_state);
}

bool KvPool::holds(In<std::byte> piece) const {
  return lies_in(pages_, piece) || lies_in(sparse_pages_, piece) || lies_in(states_, piece);
}

std::vector<Out<std::byte>> KvPool::spare(const MemoryPlan& plan) const {
  const auto after = [](Out<std::byte> all, uint64_t parts, uint64_t kept) {
    return all.slice(all.count / parts * kept, all.count / parts * (parts - kept));
  };
  const int32_t context = plan.layout.pages_per_slot();
  std::vector regions{after(states_, plan.layout.capacity.slots, 1),
                      after(pages_, plan.pages, context)};
  if (!streams_) regions.push_back(after(sparse_pages_, plan.pages, context));
  return regions;
}

void KvPool::keep_out_of(std::span<const Out<std::byte>> lent, Program& program) {
  const auto cut = [&]<class T>(Out<T>& pool) {
    for (const Out<std::byte> end : lent) {
      if (!end.empty() && lies_in(pool.bytes(), end)) pool.count -= end.count / sizeof(T);
    }
  };
  const auto cut_pools = [&](auto& op) {
    if constexpr (requires { op.state.pool; }) cut(op.state.pool);
    if constexpr (requires { op.kv.pool; }) cut(op.kv.pool);
    if constexpr (requires { op.blocks.kv.pool; }) cut(op.blocks.kv.pool);
  };
  for (Operation& operation : program.operations) {
    if (auto* kernel = std::get_if<ops::Kernel>(&operation.work)) std::visit(cut_pools, *kernel);
  }
}

Status KvPool::copy(std::span<const ops::Copy> copies, Out<std::byte> bounce, Lanes& lanes) const {
  if (copies.empty()) return {};
  Rounds rounds(lanes, bounce, holds(copies.front().to));
  for (const auto& [from, to] : copies) {
    VARVE_CHECK(from.count == to.count);
    const bool in_ram = streams_ && (lies_in(sparse_pages_, from) || lies_in(sparse_pages_, to));
    for (uint64_t offset = 0; offset < to.count; offset += Rounds::kLargestPiece) {
      const uint64_t bytes = std::min(Rounds::kLargestPiece, to.count - offset);
      VARVE_TRY(rounds.add({from.slice(offset, bytes), to.slice(offset, bytes)}, in_ram));
    }
  }
  return rounds.finish();
}

}  // namespace varve

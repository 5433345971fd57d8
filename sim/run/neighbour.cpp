#include "sim/run/neighbour.h"

#include <algorithm>

namespace varve::sim {
namespace {

// No system hands out its last pages.
constexpr uint64_t kRamLeftBytes = 64 << 10;

uint64_t minus_or_zero(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

Neighbour::Neighbour(Machine& machine, Hardware& hardware, const Profile& profile)
    : machine_(machine), hardware_(hardware) {
  if (!profile.gpus.empty()) gpu_ = profile.gpus.front();
}

void Neighbour::take(const faults::Fault& fault) {
  const uint64_t wanted = fault.mib * kMiB;
  Loan& loan = loans_[++loans_made_];
  if (fault.kind == faults::Kind::ram_taken) {
    const uint64_t most = minus_or_zero(machine_.ram().available_bytes(), kRamLeftBytes);
    loan.ram_bytes = wanted == 0 ? most : std::min(wanted, most);
    machine_.ram().used_bytes += loan.ram_bytes;
  } else if (gpu_) {
    loan.vram_bytes = wanted == 0 ? free_vram_bytes() : wanted;
    set_vram_use(vram_bytes_ + loan.vram_bytes);
  }
  if (fault.duration == Duration::zero()) return;
  machine_.scheduler().after(fault.duration, [this, number = loans_made_] { give_back(number); });
}

void Neighbour::give_all_back() {
  while (!loans_.empty()) give_back(loans_.begin()->first);
}

uint64_t Neighbour::free_vram_bytes() const {
  const uint64_t usable = (gpu_->vram_mib - gpu_->other_vram_mib - gpu_->context_mib) * kMiB;
  return minus_or_zero(usable, vram_bytes_ + hardware_.live_bytes(MemoryKind::device));
}

void Neighbour::give_back(uint64_t number) {
  const auto loan = loans_.extract(number);
  if (loan.empty()) return;
  machine_.ram().used_bytes -= loan.mapped().ram_bytes;
  if (gpu_) set_vram_use(vram_bytes_ - loan.mapped().vram_bytes);
}

void Neighbour::set_vram_use(uint64_t bytes) {
  vram_bytes_ = bytes;
  hardware_.set_other_vram_use(0, gpu_->other_vram_mib * kMiB + bytes);
}

}  // namespace varve::sim

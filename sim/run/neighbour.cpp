#include "sim/run/neighbour.h"

#include <algorithm>

namespace varve::sim {
namespace {

// No system hands out its last pages.
constexpr uint64_t kRamLeftBytes = 64 << 10;

uint64_t minus_or_zero(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

Neighbour::Neighbour(Machine& machine, Hardware& hardware, const Profile& profile)
    : machine_(machine), hardware_(hardware), gpus_(profile.gpus), vram_bytes_(gpus_.size()) {}

void Neighbour::take(const faults::Fault& fault) {
  const uint64_t wanted = fault.mib * kMiB;
  Loan& loan = loans_[++loans_made_];
  if (fault.kind == faults::Kind::ram_taken) {
    const uint64_t most = minus_or_zero(machine_.ram().available_bytes(), kRamLeftBytes);
    loan.ram_bytes = wanted == 0 ? most : std::min(wanted, most);
    machine_.ram().used_bytes += loan.ram_bytes;
  } else if (fault.gpu < std::ssize(gpus_)) {
    loan.gpu = fault.gpu;
    loan.vram_bytes = wanted == 0 ? free_vram_bytes(loan.gpu) : wanted;
    set_vram_use(loan.gpu, vram_bytes_[loan.gpu] + loan.vram_bytes);
  }
  if (fault.duration == Duration::zero()) return;
  machine_.scheduler().after(fault.duration, [this, number = loans_made_] { give_back(number); });
}

void Neighbour::give_all_back() {
  while (!loans_.empty()) give_back(loans_.begin()->first);
}

void Neighbour::leave_last_pages() {
  for (auto& [number, loan] : loans_) {
    const uint64_t bytes =
        std::min(loan.ram_bytes, minus_or_zero(kRamLeftBytes, machine_.ram().available_bytes()));
    loan.ram_bytes -= bytes;
    machine_.ram().used_bytes -= bytes;
  }
}

uint64_t Neighbour::free_vram_bytes(int32_t gpu) const {
  const GpuProfile& card = gpus_[gpu];
  const uint64_t usable = (card.vram_mib - card.other_vram_mib - card.context_mib) * kMiB;
  return minus_or_zero(usable, vram_bytes_[gpu] + hardware_.live_bytes(MemoryKind::device, gpu));
}

void Neighbour::give_back(uint64_t number) {
  const auto loan = loans_.extract(number);
  if (loan.empty()) return;
  machine_.ram().used_bytes -= loan.mapped().ram_bytes;
  const int32_t gpu = loan.mapped().gpu;
  if (!gpus_.empty()) set_vram_use(gpu, vram_bytes_[gpu] - loan.mapped().vram_bytes);
}

void Neighbour::set_vram_use(int32_t gpu, uint64_t bytes) {
  vram_bytes_[gpu] = bytes;
  hardware_.set_other_vram_use(gpu, gpus_[gpu].other_vram_mib * kMiB + bytes);
}

}  // namespace varve::sim

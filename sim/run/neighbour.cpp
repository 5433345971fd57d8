#include "sim/run/neighbour.h"

#include <algorithm>
#include <utility>

namespace varve::sim {
namespace {

// No system hands out its last pages.
constexpr uint64_t kRamLeftBytes = 64 << 10;
// Ordinary programs are swapped out before it comes to that.
constexpr uint64_t kRamLeftByWanderers = 256 * kMiB;
constexpr Duration kWanderingStep = 500ms;

uint64_t minus_or_zero(uint64_t a, uint64_t b) { return a - std::min(a, b); }

}  // namespace

Neighbour::Neighbour(Machine& machine, Hardware& hardware, const Profile& profile,
                     const Scenario& scenario)
    : machine_(machine),
      hardware_(hardware),
      gpus_(profile.gpus),
      vram_bytes_(gpus_.size()),
      timing_(scenario.timing),
      variation_(variation_of(scenario, profile, machine.spec().seed)) {
  hardware_.set_time_factors({timing_.prefill, timing_.decode});
  if (variation_.jitter > 0 || scenario.neighbours) wander(0);
}

void Neighbour::take(const faults::Fault& fault) {
  const uint64_t wanted = fault.mib * kMiB;
  uint64_t number = 0;
  if (fault.kind == faults::Kind::ram_taken) {
    number = lend_ram(wanted == 0 ? UINT64_MAX : wanted, kRamLeftBytes);
  } else if (fault.gpu < std::ssize(gpus_)) {
    number = lend_vram(fault.gpu, wanted == 0 ? free_vram_bytes(fault.gpu) : wanted);
  }
  if (fault.duration == Duration::zero()) return;
  machine_.scheduler().after(fault.duration, [this, number] { give_back(number); });
}

void Neighbour::give_all_back() {
  has_left_ = true;
  while (!loans_.empty()) give_back(loans_.begin()->first);
}

bool Neighbour::is_memory_short(const faults::Trigger& trigger) const {
  const auto is_below = [](uint64_t bytes, int64_t mib) { return mib == 0 || bytes < mib * kMiB; };
  uint64_t free_vram = UINT64_MAX;
  for (int32_t gpu = 0; gpu < std::ssize(gpus_); ++gpu) {
    free_vram = std::min(free_vram, hardware_.free_vram_bytes(gpu));
  }
  return is_below(free_vram, trigger.vram_below_mib) &&
         is_below(machine_.ram().available_bytes(), trigger.ram_below_mib);
}

uint64_t Neighbour::ram_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [number, loan] : loans_) bytes += loan.ram_bytes;
  return bytes;
}

// Half of the jitter is the seed's own, since what changes twice a second averages out.
void Neighbour::wander(uint64_t step) {
  if (has_left_) return;
  Scheduler& scheduler = machine_.scheduler();
  const Duration pause = std::min(kWanderingStep, variation_.neighbours.period);
  Random now = scheduler.chance("wandering", step);
  Random always = scheduler.chance("speed");
  if (step == 0 || now.chance(to_seconds(pause) / to_seconds(variation_.neighbours.period))) {
    change_use(now);
  }
  const auto jittered = [&] { return 1 + variation_.jitter * (always.unit() + now.unit() - 1); };
  hardware_.set_time_factors(
      {timing_.prefill, timing_.decode, jittered(), jittered() / (1 - cpu_share_)});
  scheduler.pressure().cpu_wait_us += static_cast<uint64_t>(cpu_share_ * to_seconds(pause) * 1e6);
  scheduler.after(pause, [this, step] { wander(step + 1); });
}

void Neighbour::change_use(Random& random) {
  const Neighbours& most = variation_.neighbours;
  for (const uint64_t number : std::exchange(wandering_loans_, {})) give_back(number);
  cpu_share_ = most.cpu * random.unit();
  wandering_loans_.push_back(lend_ram(random.between(0, most.ram_mib) * kMiB, kRamLeftByWanderers));
  for (int32_t gpu = 0; gpu < std::ssize(gpus_); ++gpu) {
    wandering_loans_.push_back(lend_vram(gpu, random.between(0, most.vram_mib) * kMiB));
  }
}

uint64_t Neighbour::lend_ram(uint64_t wanted_bytes, uint64_t left_bytes) {
  const uint64_t most = minus_or_zero(machine_.ram().available_bytes(), left_bytes);
  loans_[++loans_made_] = {.ram_bytes = std::min(wanted_bytes, most)};
  machine_.ram().used_bytes += std::min(wanted_bytes, most);
  return loans_made_;
}

uint64_t Neighbour::lend_vram(int32_t gpu, uint64_t bytes) {
  loans_[++loans_made_] = {.gpu = gpu, .vram_bytes = bytes};
  set_vram_use(gpu, vram_bytes_[gpu] + bytes);
  return loans_made_;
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

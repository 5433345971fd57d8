#include "sim/device/flag_state.h"

#include <algorithm>
#include <utility>

namespace varve::sim {

void FlagState::set(uint32_t before, uint32_t value, const VectorClock& clock) {
  constexpr size_t kRemembered = 256;
  if (!rising_.empty() && (before != rising_.back().value || value < before)) rising_.clear();
  if (rising_.size() == kRemembered) rising_.pop_front();
  rising_.push_back({value, clock});
  host.wake_all();
  for (Waiter* stream : std::exchange(streams, {})) stream->look_again();
}

void FlagState::acquire(uint32_t value, VectorClock& clock) const {
  const auto first = std::ranges::lower_bound(rising_, value, {}, &Setting::value);
  if (first != rising_.end()) clock.join(first->clock);
}

}  // namespace varve::sim

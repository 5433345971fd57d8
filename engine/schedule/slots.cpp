#include "engine/schedule/slots.h"

#include <algorithm>

#include "engine/seam/status.h"

namespace varve::schedule {

Slots::Slots(const Limits& limits) : limits_(limits), slots_(limits.slots) {
  for (int32_t page = 0; page < limits.pages; ++page) free_pages_.insert(free_pages_.end(), page);
}

std::vector<int32_t> Slots::idle() const {
  std::vector<int32_t> indices;
  for (int32_t index = 0; index < limits_.slots; ++index) {
    if (!slots_[index].busy) indices.push_back(index);
  }
  std::ranges::stable_sort(indices, {}, [&](int32_t index) { return slots_[index].last_use; });
  return indices;
}

int32_t Slots::available_pages() const {
  size_t count = free_pages_.size();
  for (const Slot& slot : slots_) count += slot.busy ? 0 : slot.pages.size();
  return static_cast<int32_t>(count);
}

int32_t Slots::room_for(int32_t slot) const {
  return (static_cast<int32_t>(slots_[slot].pages.size()) + available_pages()) *
         limits_.page_tokens;
}

void Slots::occupy(int32_t slot, int32_t kept_tokens) {
  VARVE_CHECK(!slots_[slot].busy);
  truncate(slots_[slot], limits_.pages_for(kept_tokens));
  slots_[slot] = {.pages = std::move(slots_[slot].pages), .busy = true};
}

void Slots::grow(int32_t slot, int32_t tokens, Decisions& decisions) {
  std::vector<int32_t>& pages = slots_[slot].pages;
  const auto held = static_cast<int32_t>(pages.size());
  const int32_t lacking = limits_.pages_for(tokens) - held;
  if (lacking <= 0) return;
  for (const int32_t index : idle()) {
    const int64_t short_by = lacking - std::ssize(free_pages_);
    if (short_by <= 0) break;
    Slot& donor = slots_[index];
    truncate(donor, static_cast<int32_t>(std::max<int64_t>(std::ssize(donor.pages) - short_by, 0)));
  }
  VARVE_CHECK(std::ssize(free_pages_) >= lacking);
  MapPages added{slot, held};
  while (std::ssize(added.pages) < lacking) {
    added.pages.push_back(pages.emplace_back(free_pages_.extract(free_pages_.begin()).value()));
  }
  decisions.emplace_back(std::move(added));
}

void Slots::release(int32_t slot, std::set<cache::Mark> valid_to,
                    std::optional<cache::Mark> state_at) {
  Slot& released = slots_[slot];
  VARVE_CHECK(released.busy);
  truncate(released, valid_to.empty() ? 0 : limits_.pages_for(valid_to.rbegin()->position));
  released = {std::move(released.pages), false, ++uses_, std::move(valid_to), state_at};
}

void Slots::keep_only_first(int32_t pages) {
  VARVE_CHECK(std::ranges::none_of(slots_, &Slot::busy));
  Slot& first = slots_.front();
  const auto beyond =
      std::ranges::find_if(first.pages, [&](int32_t page) { return page >= pages; });
  truncate(first, static_cast<int32_t>(beyond - first.pages.begin()));
  first.last_use = 0;
  for (size_t index = 1; index < slots_.size(); ++index) {
    truncate(slots_[index], 0);
    slots_[index] = {};
  }
}

void Slots::forget(const cache::Mark& mark) {
  for (Slot& slot : slots_) {
    if (slot.valid_to.contains(mark)) truncate(slot, 0);
  }
}

void Slots::truncate(Slot& slot, int32_t pages) {
  if (std::ssize(slot.pages) <= pages) return;
  free_pages_.insert(slot.pages.begin() + pages, slot.pages.end());
  slot.pages.resize(pages);
  slot.valid_to.erase(slot.valid_to.lower_bound({pages * limits_.page_tokens + 1}),
                      slot.valid_to.end());
}

}  // namespace varve::schedule

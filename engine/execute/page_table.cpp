#include "engine/execute/page_table.h"

#include <algorithm>

namespace varve {

void PageTable::map(int32_t slot, int32_t first_index, std::span<const int32_t> pages) {
  VARVE_CHECK(first_index + std::ssize(pages) <= pages_per_slot_);
  const size_t begin = static_cast<size_t>(slot) * pages_per_slot_ + first_index;
  std::ranges::copy(pages, &entries_[begin]);
  changed_begin_ = std::min(changed_begin_, begin);
  changed_end_ = std::max(changed_end_, begin + pages.size());
}

void PageTable::upload_changes(Device& device, Program& program) {
  if (changed_begin_ >= changed_end_) return;
  const size_t count = changed_end_ - changed_begin_;
  device.write(table_.pinned.slice(changed_begin_, count),
               std::span(entries_).subspan(changed_begin_, count));
  program.add(table_.upload(count, changed_begin_));
  changed_begin_ = SIZE_MAX;
  changed_end_ = 0;
}

}  // namespace varve

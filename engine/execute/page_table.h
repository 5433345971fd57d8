#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/model/program.h"
#include "engine/model/staged.h"
#include "engine/seam/device.h"

namespace varve {

// Which pages each slot has. Changes reach the device at the start of the next step.
class PageTable {
 public:
  PageTable(Staged<int32_t> table, int32_t pages_per_slot)
      : table_(table), pages_per_slot_(pages_per_slot), entries_(table.device.count) {}

  void map(int32_t slot, int32_t first_index, std::span<const int32_t> pages);
  void upload_changes(Device& device, Program& program);

 private:
  Staged<int32_t> table_;
  int32_t pages_per_slot_;
  std::vector<int32_t> entries_;
  size_t changed_begin_ = SIZE_MAX;
  size_t changed_end_ = 0;
};

}  // namespace varve

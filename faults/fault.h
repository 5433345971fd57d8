#pragma once

#include <cstdint>
#include <string>

#include "engine/seam/time.h"
#include "faults/catalogue.h"

namespace varve::faults {

// When a fault fires. Each kind has its "occasions", such as every allocation or every file write
// (see catalogue.cpp), and these conditions choose among them, in this order.
struct Trigger {
  Duration at{};          // not before this time
  std::string stage;      // only device work of this stage,
  int32_t layer = -1;     // of this layer,
  int32_t position = -1;  // and at or past this position
  int64_t skip = 0;       // the first occasions that get this far pass
  double chance = 1;
  int64_t times = 1;
  // Like the place, these come before `skip`: only while less than this is free, if they are not 0.
  int64_t vram_below_mib = 0;
  int64_t ram_below_mib = 0;
};

struct Fault {
  Kind kind = Kind::engine_crash;
  Trigger trigger;
  Duration duration{};  // zero is for ever
  Duration delay{};
  int64_t mib = 0;
  int32_t gpu = 0;  // from which vram-taken takes
  std::string note;
};

}  // namespace varve::faults

// Compares a device's kernels with a reference device's, which is the CPU with its scalar kernels.
// The caller draws the shapes and the data: RapidCheck in the tests, and `varve doctor
// --check-device` on a user's card. Outputs, scratch and unused cache start as NaN, so that a read
// of something unwritten shows. Start with dense_checks.cpp; support.h has what checks are written
// with.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/seam/device.h"

namespace varve::kernel_checks {

struct Trial {
  Device& subject;
  Device& reference;
  Instant deadline;
  // A number from `low` to `high`, both included. Lower ones make simpler cases.
  std::function<int32_t(int32_t low, int32_t high)> pick;
};

struct Check {
  std::string name;
  // A difference is an `internal` error that gives the shapes and the worst value.
  std::function<Status(const Trial&)> run;
};

std::vector<Check> all_checks();

}  // namespace varve::kernel_checks

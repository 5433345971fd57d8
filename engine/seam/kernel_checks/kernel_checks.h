#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/seam/device.h"

// Compares a device's kernels with a reference device's, on shapes and data that the caller draws.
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

#pragma once

#include <gtest/gtest.h>

#include <ostream>
#include <string>

#include "engine/seam/conformance/device_checks.h"

namespace varve::conformance {

inline void PrintTo(const DeviceCheck& check, std::ostream* to) { *to << check.name; }

inline std::string name_of_check(const testing::TestParamInfo<DeviceCheck>& info) {
  return std::string(info.param.name);
}

}  // namespace varve::conformance

#include "engine/seam/conformance/device_checks.h"

#include <optional>

#include "engine/seam/conformance/rig.h"

namespace varve::conformance {

std::vector<DeviceCheck> device_checks() {
  std::vector<DeviceCheck> all;
  for (const auto& group : {memory_checks(), stream_checks(), hand_over_checks()}) {
    all.insert(all.end(), group.begin(), group.end());
  }
  return all;
}

Status run_check(const DeviceCheck& check, const Subject& subject) {
  std::optional<Rig> rig;
  Status outcome;
  try {
    check.run(rig.emplace(subject));
  } catch (const CheckFailed& failure) {
    outcome = Error{failure.code, failure.what()};
  }
  if (rig) rig->drain();
  return outcome;
}

}  // namespace varve::conformance

#include "server/command/check_device.h"

#include "engine/seam/cpu/cpu_device.h"
#include "engine/seam/kernel_checks/kernel_checks.h"
#include "engine/seam/random.h"

namespace varve {
namespace {

constexpr int kTrials = 3;
constexpr Duration kTrialLimit = 120s;

// On a device of its own, so that one failure does not pass for many.
Status run_trials(const kernel_checks::Check& check, const conformance::Subject& subject,
                  Device& reference) {
  VARVE_ASSIGN(const auto device, subject.devices.open(subject.request));
  Random random = Random(1).derive(check.name);
  const auto pick = [&](int32_t low, int32_t high) {
    return static_cast<int32_t>(random.between(low, high));
  };
  for (int trial = 0; trial < kTrials; ++trial) {
    VARVE_TRY(check.run({*device, reference, subject.runtime.now() + kTrialLimit, pick}));
  }
  return {};
}

}  // namespace

Status check_device(const conformance::Subject& subject, const CheckListener& listener) {
  for (const conformance::DeviceCheck& check : conformance::device_checks()) {
    listener(fmt::format("device/{}", check.name), run_check(check, subject));
  }
  if (!subject.computes) return {};
  VARVE_ASSIGN(const auto reference, open_cpu_device(0, cpu::Isa::scalar));
  for (const kernel_checks::Check& check : kernel_checks::all_checks()) {
    listener("kernel/" + check.name, run_trials(check, subject, *reference));
  }
  return {};
}

}  // namespace varve

#include "engine/protocol/choices.h"

namespace varve {
namespace {

constexpr std::string_view kSimulatedPrefix = "sim:";
constexpr auto kDeviceWords = std::to_array<Word<std::optional<DeviceKind>>>({
    {"auto", std::nullopt},
    {"cpu", DeviceKind::cpu},
    {"cuda", DeviceKind::cuda},
    {"hip", DeviceKind::hip},
});

}  // namespace

Result<DeviceChoice> parse_device(std::string_view text) {
  for (const auto& word : kDeviceWords) {
    if (word.text == text) return DeviceChoice{word.value};
  }
  if (text.starts_with(kSimulatedPrefix) && text != kSimulatedPrefix) {
    return DeviceChoice{.simulated_profile = std::string(text.substr(kSimulatedPrefix.size()))};
  }
  return make_error(ErrorCode::invalid_input,
                    "'{}' is not one of auto, cpu, cuda, hip, sim:PROFILE", text);
}

std::string to_string(const DeviceChoice& device) {
  if (device.is_simulated()) return std::string(kSimulatedPrefix) + device.simulated_profile;
  return std::string(word_for(kDeviceWords, device.kind));
}

}  // namespace varve

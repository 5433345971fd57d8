// The options that are a choice among words. Past the parser they are these types.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "engine/seam/device.h"

namespace varve {

template <class T>
struct Word {
  std::string_view text;
  T value;
};

// The value must have a word.
template <class T, size_t kCount>
constexpr std::string_view word_for(const std::array<Word<T>, kCount>& words,
                                    const std::type_identity_t<T>& value) {
  return std::ranges::find(words, value, &Word<T>::value)->text;
}

struct DeviceChoice {
  std::optional<DeviceKind> kind;  // none takes a GPU if there is one, and else the CPU
  std::string simulated_profile;   // of the machine that stands in for this one, if any

  bool is_simulated() const { return !simulated_profile.empty(); }
};
Result<DeviceChoice> parse_device(std::string_view text);
std::string to_string(const DeviceChoice& device);

enum class RopeChoice { as_file, none, linear, yarn };
inline constexpr auto kRopeWords = std::to_array<Word<RopeChoice>>({
    {"auto", RopeChoice::as_file},
    {"none", RopeChoice::none},
    {"linear", RopeChoice::linear},
    {"yarn", RopeChoice::yarn},
});

enum class MtpNorm { each_stream, whole };

enum class Vision { if_encoder_named, off, on, cpu, gpu };

enum class ChatFormat { own, chatml, qwen3, qwen3_5, flash_next, llama3 };
inline constexpr auto kChatFormatWords = std::to_array<Word<ChatFormat>>({
    {"auto", ChatFormat::own},
    {"chatml", ChatFormat::chatml},
    {"qwen3", ChatFormat::qwen3},
    {"qwen3.5", ChatFormat::qwen3_5},
    {"flash-next", ChatFormat::flash_next},
    {"llama3", ChatFormat::llama3},
});

// Of reasoning. A template without levels ignores it, and one with fewer gets the nearest.
enum class Effort { none, minimal, low, medium, high, xhigh, max };

}  // namespace varve

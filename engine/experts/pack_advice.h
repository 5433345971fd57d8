#pragma once

#include <optional>
#include <string>

#include "engine/runtime/memory.h"

namespace varve::experts {

struct PackAdvice {
  std::string pack;  // empty if the GPU is too small for any
  std::string reason;
};

// The most precise pack of Qwen3.8-Flash-Next that runs without reading experts from disk, or else
// the smallest. `vram_bytes` is what the engine may take of a GPU, if there is one.
PackAdvice recommend_pack(std::optional<uint64_t> vram_bytes, MemoryReading ram);

}  // namespace varve::experts

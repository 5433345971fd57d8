#pragma once

#include <optional>
#include <string>

#include "engine/protocol/planning.h"
#include "engine/seam/memory.h"

namespace varve::experts {

// The most precise pack of Qwen3.8-Flash-Next that runs without reading experts from disk, or else
// the smallest. `vram_bytes` is what the engine may take of a GPU, if there is one.
PackAdvice recommend_pack(std::optional<uint64_t> vram_bytes, MemoryReading ram);

}  // namespace varve::experts

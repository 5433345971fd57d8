#include "server/cache_memory.h"

#include <algorithm>

#include "server/hub/state_directory.h"

namespace varve {
namespace {

// Two fifths of the RAM that the weights leave.
uint64_t automatic_bytes(const gguf::ModelFile& file, MemoryReading memory) {
  const uint64_t weight_bytes = gguf::resident_bytes(file);
  const uint64_t spare = memory.available_bytes - std::min(weight_bytes, memory.available_bytes);
  return std::min(std::max(spare / 5 * 2, memory.available_bytes / 32), 8 * kGiB);
}

}  // namespace

void resolve_conversation_cache(Runtime& runtime, const gguf::ModelFile& file, Options& options) {
  EngineOptions& engine = options.engine;
  const MemoryReading memory = runtime.read_memory();
  const auto most_mib = static_cast<int64_t>(memory.available_bytes / 4 * 3 / kMiB);
  if (engine.conversation_cache_mib < 0) {
    engine.conversation_cache_mib = static_cast<int64_t>(automatic_bytes(file, memory) / kMiB);
  } else if (engine.conversation_cache_mib > most_mib) {
    runtime.log(LogLevel::warning,
                fmt::format("--conversation-cache-mib is {}; taking {}, three quarters of the "
                            "available RAM",
                            engine.conversation_cache_mib, most_mib));
    engine.conversation_cache_mib = most_mib;
  }
  const Result<std::string> state = state_directory(runtime, options.server.state_dir);
  if (state.ok()) engine.conversation_folder = *state + "/conversations";
}

}  // namespace varve

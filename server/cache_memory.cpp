#include "server/cache_memory.h"

#include "engine/formats/gguf/context.h"
#include "server/hub/state_directory.h"
#include "server/stored_conversations.h"

namespace varve {
namespace {

// It has to last as long as the conversations on disk, whose hashes depend on it.
std::string lasting_salt(Runtime& runtime, const std::string& state, bool on_disk) {
  const uint64_t first_half = runtime.random_u64();
  std::string salt = fmt::format("{:016x}{:016x}", first_half, runtime.random_u64());
  if (!on_disk) return salt;
  const std::string path = state + "/conversation-salt";
  const Result<std::string> kept = read_file(runtime.files(), path, salt.size());
  if (kept.ok() && kept->size() == salt.size()) return *kept;
  // If this fails, the next server finds no conversation of its own on disk.
  if (!kept.is(ErrorCode::io) && runtime.files().make_directories(state).ok()) {
    (void)write_file_atomically(runtime.files(), path, salt);
  }
  return salt;
}

}  // namespace

void resolve_conversation_cache(Runtime& runtime, const gguf::ModelFile& file, Options& options) {
  EngineOptions& engine = options.engine;
  const int64_t mib = gguf::conversation_cache_mib(file, engine, runtime.read_memory());
  if (engine.conversation_cache_mib > mib) {
    runtime.log(LogLevel::warning, "option_replaced",
                fmt::format("--conversation-cache-mib is {}; taking {}, three quarters of the "
                            "available RAM",
                            engine.conversation_cache_mib, mib),
                {{"option", "conversation-cache-mib"}});
  }
  engine.conversation_cache_mib = mib;
  const Result<std::string> state = state_directory(runtime, options.server.state_dir);
  if (state.ok()) engine.conversation_folder = conversations_folder(*state);
  engine.conversation_salt = lasting_salt(runtime, state.ok() ? *state : "",
                                          state.ok() && engine.conversation_cache_disk_mib > 0);
}

}  // namespace varve

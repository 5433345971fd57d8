#include "sim/live/command/live_command.h"

#include "engine/gguf/context.h"
#include "engine/process/engine_command.h"
#include "engine/runtime/real/real_runtime.h"
#include "server/command/commands.h"
#include "sim/live/live_engine.h"
#include "sim/live/stand_in.h"

namespace varve {
namespace {

// The cache lies in this machine's RAM, and counts against the simulated one's. It must fit both.
void fit_conversation_cache(Runtime& runtime, const sim::Profile& profile, EngineOptions& options) {
  Result<gguf::ModelFile> file = gguf::open_model(runtime.files(), options.model);
  if (!file.ok()) file = gguf::ModelFile();  // it has yet to be pulled
  MemoryReading ram = runtime.read_memory();
  ram.available_bytes = std::min(ram.available_bytes, profile.usable_ram_bytes());
  options.conversation_cache_mib = gguf::conversation_cache_mib(*file, options, ram);
}

void adjust_to_profile(Runtime& runtime, Options& options) {
  const std::optional<std::string> name = sim::profile_named_by(options.engine.device);
  if (!name) return;
  // The engine says what is wrong with a profile.
  if (const auto profile = sim::load_profile(runtime.files(), *name); profile.ok()) {
    fit_conversation_cache(runtime, *profile, options.engine);
  }
  if (options.server.slot_save_path.empty()) return;
  runtime.log(LogLevel::warning, "--slot-save-path is ignored: a simulated machine keeps no files");
  options.server.slot_save_path.clear();
}

}  // namespace

int live_or_real_engine_command(const Arguments& arguments) {
  const auto profile = sim::profile_named_by(arguments.empty() ? "" : arguments.front());
  if (!profile) return engine_command(arguments);
  return sim::run_live_engine(*make_thread_runtime(), *profile);
}

int live_or_real_serve_command(const Arguments& arguments, hub::MakePlanner make_planner) {
  return serve_command(arguments, adjust_to_profile, make_planner);
}

}  // namespace varve

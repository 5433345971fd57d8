#include "sim/live/command/live_command.h"

#include "engine/process/engine_command.h"
#include "engine/runtime/real/real_runtime.h"
#include "server/command/commands.h"
#include "sim/live/live_engine.h"
#include "sim/live/stand_in.h"

namespace varve {

int live_or_real_engine_command(const Arguments& arguments) {
  const auto profile = sim::profile_named_by(arguments.empty() ? "" : arguments.front());
  if (!profile) return engine_command(arguments);
  return sim::run_live_engine(*make_thread_runtime(), *profile);
}

int live_or_real_serve_command(const Arguments& arguments, hub::MakePlanner make_planner) {
  const auto adjust = [](Runtime& runtime, Options& options) {
    if (!sim::profile_named_by(options.engine.device) || options.server.slot_save_path.empty())
      return;
    runtime.log(LogLevel::warning,
                "--slot-save-path is ignored: a simulated machine keeps no files");
    options.server.slot_save_path.clear();
  };
  return serve_command(arguments, adjust, make_planner);
}

}  // namespace varve

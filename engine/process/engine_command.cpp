#include "engine/process/engine_command.h"

#include "engine/device/real/real_devices.h"
#include "engine/engine.h"
#include "engine/runtime/real/real_runtime.h"

namespace varve {

int engine_command(const Arguments& /*arguments*/) {
  const std::unique_ptr<Runtime> runtime = make_thread_runtime();
  return run_engine(*runtime, *make_real_devices());
}

}  // namespace varve

#include "server/hub/command/resolve.h"

#include "engine/gguf/model_file.h"
#include "server/hub/command/curl_client.h"
#include "server/hub/command/progress_bar.h"
#include "server/hub/state_directory.h"

namespace varve {

Result<hub::PulledModel> resolve_model_for_command(Runtime& runtime, const std::string& name,
                                                   const std::string& state_dir,
                                                   const std::string& pack, int64_t stall_s) {
  // A file that is there needs no state folder.
  if (const auto local = runtime.files().info(name);
      local.ok() && !local->is_directory && pack.empty()) {
    VARVE_TRY(gguf::open_model(runtime.files(), name));
    return hub::PulledModel{.path = name};
  }
  VARVE_ASSIGN(const std::string state, state_directory(runtime, state_dir));
  const auto http = hub::make_curl_client(runtime, stall_s);
  hub::ProgressBar progress(runtime);
  return hub::Store(runtime, *http, progress, state).pull(name, pack);
}

}  // namespace varve

#pragma once

#include <string>

#include "engine/seam/runtime.h"

namespace varve {

// Where models and other state are kept: `option` (--state-dir) if it is not empty, or else
// $XDG_STATE_HOME/varve, or else ~/.local/state/varve. The folder may not exist yet.
inline Result<std::string> state_directory(Runtime& runtime, const std::string& option) {
  if (!option.empty()) return option;
  const std::string base = runtime.environment("XDG_STATE_HOME").value_or("");
  if (base.starts_with('/')) return base + "/varve";
  const std::string home = runtime.environment("HOME").value_or("");
  if (!home.empty()) return home + "/.local/state/varve";
  return Error{ErrorCode::invalid_input, "HOME and XDG_STATE_HOME are not set; give --state-dir"};
}

}  // namespace varve

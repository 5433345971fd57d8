#pragma once

#include "engine/options/options.h"
#include "engine/runtime/runtime.h"

namespace varve {

// The server process: serves the GGUF file `options.engine.model` until it is asked to end and has
// drained. An error means that it could not serve.
Status run_server(Runtime& runtime, const Options& options);

}  // namespace varve

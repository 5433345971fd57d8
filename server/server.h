#pragma once

#include <memory>

#include "engine/options/options.h"
#include "engine/runtime/runtime.h"

namespace varve {

// The server process: serves the GGUF file `options.engine.model` until it is asked to end and has
// drained. An error means that it could not serve.
Status run_server(Runtime& runtime, const Options& options);

// The same in two steps, for a caller that has a model to fetch in between.
Result<std::unique_ptr<Listener>> take_port(Runtime& runtime, const ServerOptions& options);
Status run_server(Runtime& runtime, Options options, Listener& listener);

}  // namespace varve

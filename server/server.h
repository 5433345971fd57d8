#pragma once

#include <memory>

#include "engine/protocol/options.h"
#include "engine/seam/runtime.h"
#include "server/front_door.h"

namespace varve {

// The server process: serves the GGUF file `options.engine.model` until it is asked to end and has
// drained. An error means that it could not serve.
Status run_server(Runtime& runtime, const Options& options);

// The same for a caller that has opened the door, to know its port or to fetch a model meanwhile.
// `utc_offset_s` is the time zone's, for chat templates that tell the date.
Status run_server(Runtime& runtime, Options options, std::unique_ptr<FrontDoor> door,
                  int64_t utc_offset_s = 0);

}  // namespace varve

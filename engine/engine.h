// The engine: token ids in, token ids out. It is a child process of the server, and disposable:
// after any failure it exits, and the server starts another and submits its requests again.
//
// Start with engine.cpp, the main loop, and then worker.h. Who owns what:
// - LoadedModel owns the model's files, the devices and the Executor (execute/).
// - Worker owns the requests' tokens and the Scheduler (schedule/). It feeds events to the
//   scheduler, which makes every decision, and has those carried out: steps by Stepper, block
//   copies by ConversationCache, and session files by Sessions.
// - ServerLink owns the socket to the server.
//
// One thread does all of that. The others only wait for a socket or a disk, hash files, drive
// further cards, or run kernels.
#pragma once

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve {

// The engine process, from its parent's first message to its exit status. The server starts it
// with the arguments "engine" and the `device` option.
int run_engine(Runtime& runtime, DeviceProvider& devices);

}  // namespace varve

#pragma once

#include <functional>
#include <memory>

#include "engine/runtime/runtime.h"

namespace varve {

// Tasks are threads, and any thread may call it. For the engine process, commands and tests.
std::unique_ptr<Runtime> make_thread_runtime();

// Runs `main` as the first task of a runtime whose tasks are coroutines on the calling thread, and
// returns its result. For the server. Each task has a stack of 1 MiB. Files that the process and
// its children create from then on are private to the user.
int run_on_asio(const std::function<int(Runtime&)>& main);

// How many threads can run at once; at least 1.
unsigned processor_count();

}  // namespace varve

#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/seam/tasks.h"
#include "sim/runtime/process.h"

namespace varve::sim {

std::unique_ptr<Task> make_task(Process& process, std::string name, std::function<void()> body);
std::unique_ptr<Monitor> make_monitor(Process& process);

}  // namespace varve::sim

#pragma once

#include <memory>

#include "sim/runtime/machine.h"

namespace varve::sim {

// `parent` has no link in a process that start_child did not make.
std::unique_ptr<Runtime> make_runtime(Machine& machine, Process& process, ParentLink parent);

}  // namespace varve::sim

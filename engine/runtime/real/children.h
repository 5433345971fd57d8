#pragma once

#include <memory>

#include "engine/runtime/processes.h"
#include "engine/runtime/real/descriptor.h"

namespace varve::posix {

Result<std::unique_ptr<ChildProcess>> start_child(Watcher& watcher, const ChildSpec& spec);
Result<ParentLink> take_parent_link(Watcher& watcher);

}  // namespace varve::posix

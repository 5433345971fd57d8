#pragma once

#include <functional>
#include <memory>

#include "engine/seam/streams.h"
#include "sim/checkers/history.h"

namespace varve::sim {

// The engine's end of its link, which notes in `history` each message that passes.
std::unique_ptr<ByteStream> tap_link(std::unique_ptr<ByteStream> link, const Scheduler& scheduler,
                                     History& history, EngineLife& engine,
                                     std::function<void()> on_ready);

}  // namespace varve::sim

#pragma once

#include <atomic>
#include <memory>
#include <span>

#include "engine/seam/cpu/pool.h"
#include "engine/seam/device.h"

namespace varve::cpu {

// What the streams of a device share.
struct Workplace {
  Pool pool;
  Isa isa;
  std::atomic<bool> waits_aborted = false;
};

// Each has a thread of its own, which takes part in the pool's work. Throws if it cannot start.
std::unique_ptr<Stream> make_stream(Workplace& workplace, std::string_view name);
std::unique_ptr<Event> make_event();
std::unique_ptr<Graph> make_graph(std::span<const Operation> operations);

}  // namespace varve::cpu

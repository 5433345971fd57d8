#pragma once

#include <cstdint>
#include <string>
#include <variant>

#include "engine/protocol/schema.h"

// What the engine's devices answered, as the journal has it. A device is "cpu", "gpu0", ...
namespace varve::wire {
namespace note {

struct Opened {
  std::string device;
  std::string name;
};
struct MemoryRead {
  std::string device;
  uint64_t total_bytes = 0;
  uint64_t available_bytes = 0;
};
struct Allocated {
  std::string device;
  std::string purpose;
  bool pinned = false;
  uint64_t bytes = 0;
  bool ok = false;
};
struct GraphMade {
  std::string device;
  uint64_t operations = 0;
  bool ok = false;
};

}  // namespace note

using Note = std::variant<note::Opened, note::MemoryRead, note::Allocated, note::GraphMade>;

}  // namespace varve::wire

namespace varve {

VARVE_RECORD(wire::note::Opened, "opened", field("device", it.device), field("name", it.name));
VARVE_RECORD(wire::note::MemoryRead, "memory_read", field("device", it.device),
             field("total_bytes", it.total_bytes), field("available_bytes", it.available_bytes));
VARVE_RECORD(wire::note::Allocated, "allocated", field("device", it.device),
             field("purpose", it.purpose), field("pinned", it.pinned), field("bytes", it.bytes),
             field("ok", it.ok));
VARVE_RECORD(wire::note::GraphMade, "graph_made", field("device", it.device),
             field("operations", it.operations), field("ok", it.ok));

}  // namespace varve

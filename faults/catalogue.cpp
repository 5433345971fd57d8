#include "faults/catalogue.h"

#include <array>

namespace varve::faults {
namespace {

constexpr Parameters kNothing;
constexpr Parameters kDuration{.duration = true};
constexpr Parameters kDelay{.delay = true};
constexpr Parameters kDurationAndDelay{.duration = true, .delay = true};
constexpr Parameters kDurationAndMib{.duration = true, .mib = true};

constexpr std::string_view kEngineCall = "engine seam call";
constexpr std::string_view kOperation = "device operation";

constexpr std::array<KindInfo, kKinds> kCatalogue = {{
    {Kind::engine_crash, "engine-crash", Harm::engine, kNothing, kEngineCall,
     "The engine dies of SIGSEGV."},
    {Kind::engine_exit, "engine-exit", Harm::engine, kNothing, kEngineCall,
     "The engine exits with 1 and says nothing."},
    {Kind::oom_kill, "oom-kill", Harm::engine, kNothing, kEngineCall,
     "The kernel kills the engine with SIGKILL."},
    {Kind::engine_stop, "engine-stop", Harm::engine, kDuration, kEngineCall,
     "SIGSTOP, and SIGCONT after `duration_s`."},
    {Kind::engine_hang, "engine-hang", Harm::engine, kDuration, "engine seam call that may block",
     "One call ignores its deadline, as a driver call or a page fault can."},
    {Kind::bad_alloc, "bad-alloc", Harm::request, kNothing, "engine seam call that may block",
     "The call throws `std::bad_alloc`."},
    {Kind::sigterm_ignored, "sigterm-ignored", Harm::delay, kNothing, "SIGTERM to the engine",
     "The signal has no effect."},
    {Kind::slow_death, "slow-death", Harm::request, kDelay, "engine death",
     "The dead engine keeps its memory and its link for `delay_s`."},
    {Kind::child_start_fails, "child-start-fails", Harm::engine, kNothing, "engine start",
     "The process cannot be created."},
    {Kind::task_start_fails, "task-start-fails", Harm::server, kNothing, "task start",
     "The thread or coroutine cannot be created."},

    {Kind::vram_allocation_fails, "vram-allocation-fails", Harm::server, kNothing,
     "allocation of device memory", "It fails."},
    {Kind::pinned_allocation_fails, "pinned-allocation-fails", Harm::server, kNothing,
     "allocation of pinned memory", "It fails."},
    {Kind::ram_allocation_fails, "ram-allocation-fails", Harm::server, kNothing,
     "large allocation of RAM", "It fails."},
    {Kind::shared_memory_fails, "shared-memory-fails", Harm::server, kNothing,
     "creation of shared memory", "It fails."},
    {Kind::map_fails, "map-fails", Harm::server, kNothing, "mapping for a device", "It fails."},
    {Kind::graph_fails, "graph-fails", Harm::delay, kNothing, "graph instantiation",
     "It runs out of memory."},
    {Kind::vram_taken, "vram-taken", Harm::server, kDurationAndMib,
     "GPU allocation, reading or operation",
     "Another program takes `mib` of VRAM, or all that is free."},
    {Kind::ram_taken, "ram-taken", Harm::server, kDurationAndMib, "RAM allocation or reading",
     "Another program takes `mib` of RAM, or all that is free."},

    {Kind::device_open_fails, "device-open-fails", Harm::server, kNothing, "opening of a device",
     "The driver reports an error."},
    {Kind::device_object_fails, "device-object-fails", Harm::server, kNothing,
     "creation of a stream or an event", "It runs out of memory."},
    {Kind::device_lost, "device-lost", Harm::engine, kNothing, kOperation,
     "The stream fails, and so does every later call of this process to the device."},
    {Kind::stream_stall, "stream-stall", Harm::engine, kDuration, kOperation,
     "The stream stands still before the operation."},
    {Kind::stream_stuck, "stream-stuck", Harm::engine, kNothing, kOperation,
     "The stream stands still for ever, even after its waits have been released."},
    {Kind::device_slow, "device-slow", Harm::engine, kDurationAndDelay, kOperation,
     "Each operation takes `delay_s` longer."},
    {Kind::device_slowing, "device-slowing", Harm::engine, kDelay, kOperation,
     "Until the engine is replaced, each operation takes `delay_s` longer than the one before."},
    {Kind::late_copy, "late-copy", Harm::engine, kDelay, "copy", "It starts `delay_s` late."},
    {Kind::late_worker, "late-worker", Harm::engine, kDelay, "operation of the CPU pool",
     "It starts `delay_s` late."},
    {Kind::non_finite_logits, "non-finite-logits", Harm::request, kNothing, "sampling",
     "A logit of the first row is NaN."},

    {Kind::disk_slow, "disk-slow", Harm::engine, kDurationAndDelay, "file access by the engine",
     "Each access takes `delay_s` longer."},
    {Kind::disk_full, "disk-full", Harm::delay, kDuration, "file write",
     "No file can be written to."},
    {Kind::disk_read_error, "disk-read-error", Harm::server, kNothing, "file read",
     "It fails with an I/O error."},
    {Kind::torn_write, "torn-write", Harm::delay, kNothing, "file write",
     "Half of the bytes are written, then it fails with an I/O error."},

    {Kind::link_breaks, "link-breaks", Harm::engine, kNothing, "read or write on the engine's link",
     "The link closes while both processes live."},
    {Kind::link_slow, "link-slow", Harm::engine, kDelay, "read or write on the engine's link",
     "It starts `delay_s` late."},
    {Kind::connection_reset, "connection-reset", Harm::connection, kNothing,
     "read or write of the server on a connection", "The connection is cut."},
    {Kind::connection_slow, "connection-slow", Harm::connection, kDelay,
     "read or write of the server on a connection", "It starts `delay_s` late."},
    {Kind::accept_fails, "accept-fails", Harm::delay, kNothing, "accept",
     "The server is out of descriptors; the connection stays in the backlog."},
    {Kind::client_leaves, "client-leaves", Harm::delay, kNothing, "read by a client",
     "The client closes its connection."},
    {Kind::client_stops_reading, "client-stops-reading", Harm::delay, kDuration, "read by a client",
     "The client reads nothing for `duration_s`. The server may drop it, and it alone."},
    {Kind::client_trickles, "client-trickles", Harm::delay, kDelay, "request",
     "The client sends it in eight pieces, `delay_s` apart. The server may drop it, and it alone."},

    {Kind::clock_step, "clock-step", Harm::delay, kDelay, "reading of the wall clock",
     "The wall clock steps by `delay_s`, back and forward in turn."},
    {Kind::suspend, "suspend", Harm::request, kDelay, kEngineCall,
     "Server and engine stand still for `delay_s` while the monotonic clock runs."},
    {Kind::server_terminated, "server-terminated", Harm::server, kNothing, kEngineCall,
     "SIGTERM to the server, which is started again once it has ended."},
    {Kind::server_killed, "server-killed", Harm::server, kNothing, kEngineCall,
     "SIGKILL to the server, which is started again at once."},
}};

constexpr bool is_in_order() {
  for (size_t i = 0; i < kKinds; ++i) {
    if (kCatalogue[i].kind != static_cast<Kind>(i)) return false;
  }
  return true;
}
static_assert(is_in_order());

std::string to_string(Parameters takes) {
  std::string text;
  if (takes.duration) text += " `duration_s`";
  if (takes.delay) text += " `delay_s`";
  if (takes.mib) text += " `mib`";
  return text;
}

}  // namespace

std::span<const KindInfo> catalogue() { return kCatalogue; }

std::string catalogue_table() {
  static constexpr std::array kHarms = {"delay", "connection", "engine", "request", "server"};
  std::string table = "| Kind | Occasion | Effect | Takes | Harm |\n|---|---|---|---|---|\n";
  for (const KindInfo& row : kCatalogue) {
    table += fmt::format("| `{}` | {} | {} |{} | {} |\n", row.name, row.occasion, row.effect,
                         to_string(row.takes), kHarms[static_cast<size_t>(row.harm)]);
  }
  return table;
}

}  // namespace varve::faults

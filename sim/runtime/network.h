// The simulated sockets. By themselves they produce short reads and writes, a writer that blocks on
// a full buffer, a port that is taken, and a process that runs out of descriptors. Bytes are never
// lost or reordered. Cut and slow connections are added by faults/wrap_sockets.cpp.
#pragma once

#include <map>
#include <memory>
#include <utility>

#include "engine/seam/streams.h"
#include "sim/runtime/process.h"

namespace varve::sim {

struct NetworkSpec {
  uint64_t buffer_bytes = 64 << 10;  // in flight one way, before a writer blocks
  double split_chance = 0.1;         // that a read or write moves only some of what it could
  int64_t descriptor_limit = 65536;  // of each process; only sockets count against it
};

// Sockets in memory, all on one host.
class Network {
 public:
  explicit Network(NetworkSpec spec) : spec_(spec) {}

  Result<std::unique_ptr<Listener>> listen(Process& process, uint16_t port);
  Result<std::unique_ptr<ByteStream>> connect(Process& process, uint16_t port);
  std::pair<std::unique_ptr<ByteStream>, std::unique_ptr<ByteStream>> socket_pair(Process& first,
                                                                                  Process& second);

  bool is_listening(uint16_t port) const;
  // Connections and listeners that `process` holds.
  int64_t open_sockets(const Process& process) const;
  // `overloaded` if it cannot open that many more.
  Status check_descriptors(const Process& process, int64_t wanted) const;

 private:
  struct Pipe;
  struct Connection;
  struct Port;
  class Socket;
  class PortListener;

  std::shared_ptr<Connection> make_connection(const Scheduler& scheduler);

  NetworkSpec spec_;
  std::map<uint16_t, std::shared_ptr<Port>> ports_;
  std::map<int, int64_t> open_sockets_;  // by pid
  uint64_t connections_made_ = 0;
};

}  // namespace varve::sim

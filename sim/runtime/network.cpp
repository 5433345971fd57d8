#include "sim/runtime/network.h"

#include <algorithm>
#include <array>
#include <deque>
#include <string>

#include "engine/seam/tasks.h"

namespace varve::sim {
namespace {

constexpr uint16_t kFirstFreePort = 32768;

Error connection_closed() { return {ErrorCode::closed, "the connection is closed"}; }

}  // namespace

// One direction of a connection.
struct Network::Pipe {
  std::string bytes;
  WaitQueue changed;
  bool finished = false;  // by its writer
};

struct Network::Connection {
  Connection(NetworkSpec network, Random stream) : spec(network), random(stream) {}

  void close(int side) {
    closed[side] = true;
    for (Pipe& pipe : to) pipe.changed.wake_all();
  }
  size_t portion(size_t most) {
    return most > 1 && random.chance(spec.split_chance) ? 1 + random.below(most) : most;
  }

  NetworkSpec spec;
  Random random;
  std::array<Pipe, 2> to;  // by the side that reads it
  std::array<bool, 2> closed{};
};

struct Network::Port {
  std::deque<std::shared_ptr<Connection>> backlog;
  WaitQueue changed;
  bool closed = false;
};

class Network::Socket final : public ByteStream {
 public:
  Socket(Network& network, Process& process, std::shared_ptr<Connection> connection, int side)
      : process_(process),
        count_(network.open_sockets_[process.pid()]),
        connection_(std::move(connection)),
        side_(side) {
    ++count_;
  }

  ~Socket() override {
    --count_;
    process_.release([connection = connection_, side = side_] { connection->close(side); });
  }

  Result<size_t> read_some(std::span<std::byte> into, Wait wait) override {
    process_.enter_wait("read");
    Pipe& pipe = connection_->to[side_];
    const auto ready = [&] { return ended() || pipe.finished || !pipe.bytes.empty(); };
    if (!process_.wait_until(pipe.changed, wait, ready)) return wait_expired(wait);
    if (connection_->closed[side_] || pipe.bytes.empty()) return connection_closed();
    const size_t count = connection_->portion(std::min(into.size(), pipe.bytes.size()));
    pipe.bytes.copy(reinterpret_cast<char*>(into.data()), count);
    pipe.bytes.erase(0, count);
    pipe.changed.wake_all();
    return count;
  }

  Result<size_t> write_some(std::span<const std::byte> bytes, Wait wait) override {
    process_.enter_wait("write");
    Pipe& pipe = connection_->to[1 - side_];
    const auto room = [&] { return connection_->spec.buffer_bytes - pipe.bytes.size(); };
    if (!process_.wait_until(pipe.changed, wait, [&] { return ended() || room() > 0; })) {
      return wait_expired(wait);
    }
    if (ended() || pipe.finished) return connection_closed();
    const size_t count = connection_->portion(std::min<size_t>(bytes.size(), room()));
    pipe.bytes.append(reinterpret_cast<const char*>(bytes.data()), count);
    process_.scheduler().record("sent", bytes.first(count));
    pipe.changed.wake_all();
    return count;
  }

  void shutdown() noexcept override {
    if (process_.enter_noexcept("shutdown")) connection_->close(side_);
  }

  void finish_writing() noexcept override {
    if (!process_.enter_noexcept("finish writing")) return;
    Pipe& pipe = connection_->to[1 - side_];
    pipe.finished = true;
    pipe.changed.wake_all();
  }

  // As with TCP, a peer that had read everything when it closed gives no sign.
  bool is_reset() noexcept override {
    const int peer = 1 - side_;
    return connection_->closed[side_] ||
           (connection_->closed[peer] && !connection_->to[peer].bytes.empty());
  }

  std::string peer_address() override { return "127.0.0.1"; }

 private:
  bool ended() const { return connection_->closed[0] || connection_->closed[1]; }

  Process& process_;
  int64_t& count_;
  std::shared_ptr<Connection> connection_;
  int side_;
};

class Network::PortListener final : public Listener {
 public:
  PortListener(Network& network, Process& process, uint16_t number)
      : network_(network), process_(process), number_(number), port_(std::make_shared<Port>()) {
    network_.ports_[number_] = port_;
    ++network_.open_sockets_[process_.pid()];
  }

  ~PortListener() override {
    --network_.open_sockets_[process_.pid()];
    process_.release([port = port_] { close(*port); });
  }

  Result<std::unique_ptr<ByteStream>> accept(Wait wait) override {
    process_.enter_wait("accept");
    const auto ready = [&] { return port_->closed || !port_->backlog.empty(); };
    if (!process_.wait_until(port_->changed, wait, ready)) return wait_expired(wait);
    if (port_->closed) return Error{ErrorCode::closed, "the listener is closed"};
    VARVE_TRY(network_.check_descriptors(process_, 1));
    auto socket = std::make_unique<Socket>(network_, process_, port_->backlog.front(), 1);
    port_->backlog.pop_front();
    return socket;
  }

  uint16_t port() const noexcept override { return number_; }

  void shutdown() noexcept override {
    if (process_.enter_noexcept("stop listening")) close(*port_);
  }

 private:
  static void close(Port& port) {
    port.closed = true;
    for (const auto& connection : std::exchange(port.backlog, {})) connection->close(1);
    port.changed.wake_all();
  }

  Network& network_;
  Process& process_;
  uint16_t number_;
  std::shared_ptr<Port> port_;
};

Result<std::unique_ptr<Listener>> Network::listen(Process& process, uint16_t port) {
  if (port == 0) {
    for (port = kFirstFreePort; is_listening(port);) ++port;
  }
  if (is_listening(port)) return make_error(ErrorCode::in_use, "port {} is in use", port);
  return std::make_unique<PortListener>(*this, process, port);
}

Result<std::unique_ptr<ByteStream>> Network::connect(Process& process, uint16_t port) {
  if (!is_listening(port)) {
    return make_error(ErrorCode::closed, "connection to port {} refused", port);
  }
  auto connection = make_connection(process.scheduler());
  ports_[port]->backlog.push_back(connection);
  ports_[port]->changed.wake_all();
  return std::make_unique<Socket>(*this, process, std::move(connection), 0);
}

std::pair<std::unique_ptr<ByteStream>, std::unique_ptr<ByteStream>> Network::socket_pair(
    Process& first, Process& second) {
  const auto connection = make_connection(first.scheduler());
  auto near = std::make_unique<Socket>(*this, first, connection, 0);
  return {std::move(near), std::make_unique<Socket>(*this, second, connection, 1)};
}

bool Network::is_listening(uint16_t port) const {
  const auto found = ports_.find(port);
  return found != ports_.end() && !found->second->closed;
}

int64_t Network::open_sockets(const Process& process) const {
  const auto found = open_sockets_.find(process.pid());
  return found == open_sockets_.end() ? 0 : found->second;
}

Status Network::check_descriptors(const Process& process, int64_t wanted) const {
  if (open_sockets(process) + wanted <= spec_.descriptor_limit) return {};
  return Error{ErrorCode::overloaded, "too many open files"};
}

std::shared_ptr<Network::Connection> Network::make_connection(const Scheduler& scheduler) {
  return std::make_shared<Connection>(spec_, scheduler.random("connection", connections_made_++));
}

}  // namespace varve::sim

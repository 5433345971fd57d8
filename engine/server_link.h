#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>

#include "engine/protocol/messages.h"
#include "engine/seam/channel.h"

namespace varve {

// The engine's end of the link. A task of its own reads, so that the server's writes never wait for
// a step.
class ServerLink {
 public:
  ServerLink(Runtime& runtime, std::unique_ptr<ByteStream> stream);
  ~ServerLink();

  Status start_reading();
  // `closed` once the server has gone.
  // Nothing at the deadline, or after wake().
  Result<std::optional<wire::ToEngine>> receive(Wait wait);
  // From any task.
  void wake();
  Status send(std::span<const wire::FromEngine> messages);

 private:
  void read_messages();

  Runtime& runtime_;
  std::unique_ptr<ByteStream> stream_;
  Channel<std::optional<wire::ToEngine>> inbox_;
  std::atomic<bool> wake_is_queued_ = false;
  bool may_be_inside_a_frame_ = false;  // then the server would misread whatever follows
  std::unique_ptr<Task> reader_;
};

}  // namespace varve

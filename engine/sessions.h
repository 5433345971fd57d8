#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "engine/cache/session_file.h"
#include "engine/conversation_cache.h"
#include "engine/protocol/messages.h"
#include "engine/seam/channel.h"

namespace varve {

// Moves a request's blocks between the conversation cache's RAM and a session file, for one request
// at a time. A task of its own waits for the disk; only the engine's task touches the cache.
class Sessions {
 public:
  struct Report {
    std::optional<schedule::Event> event;     // for the scheduler
    std::optional<wire::FromEngine> message;  // for the server; wire::Failed ends the request
  };

  Sessions(const Watch& watch, ConversationCache& cache, int32_t vocabulary);
  ~Sessions();

  bool is_busy() const { return current_.has_value(); }
  // An error is that request's alone.
  Status prepare();
  // After prepare(). A restore arrives at the scheduler once its file has been read.
  Report begin(const wire::Submit& request, const schedule::Arrived& arrived,
               std::vector<cache::BlockKey> keys);
  // A file that is being written is still completed.
  void cancel(wire::RequestId id);
  // Takes a save's token out of the messages, until its file is complete.
  void hold_back_token(std::vector<wire::FromEngine>& messages);
  // Takes back a batch that the other task has finished, without waiting. What the scheduler
  // decides about its blocks must be carried out before send_next_batch().
  Report collect_batch();
  Status send_next_batch();
  void carry_out(const schedule::Adopt& adopt);

 private:
  // Goes back and forth between the two tasks.
  struct Errand {
    std::unique_ptr<cache::SessionFile> file;
    bool saving = false;
    bool is_last = false;
    Status status;
    cache::Hash weights;
  };
  struct Current {
    schedule::Arrived arrived;
    std::optional<Errand> errand;  // unless the other task has it
    std::optional<wire::Token> token;
    std::map<cache::BlockKey, int32_t> in_store;  // when the token came
    std::set<cache::BlockKey> wanted;             // of a restore
    size_t blocks_moved = 0;
    bool cancelled = false;
  };

  void run_errands();
  bool learn_digest(Errand& errand);
  void fill_batch();
  schedule::Offered offer_batch();
  Report finish();

  Watch watch_;
  ConversationCache& cache_;
  int32_t vocabulary_;
  std::optional<Current> current_;
  uint64_t pieces_hashed_ = 0;  // when it last waited for the weights' digest
  Channel<Errand> out_;
  Channel<Errand> back_;
  std::unique_ptr<Task> task_;
};

}  // namespace varve

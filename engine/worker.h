#pragma once

#include <functional>
#include <map>
#include <vector>

#include "engine/execute/executor.h"
#include "engine/generate/generation.h"
#include "engine/schedule/scheduler.h"
#include "engine/wire/messages.h"

namespace varve {

// Holds the requests' tokens: tells the scheduler what happens, and has the executor carry out what
// it decides.
class Worker {
 public:
  using Send = std::function<Status(std::span<const wire::FromEngine>)>;

  Worker(Runtime& runtime, Executor& executor, const gguf::Vocabulary& vocabulary, Send send);

  Status submit(wire::Submit request);
  void cancel(wire::RequestId id);

  bool has_work() const { return scheduler_.has_work(); }
  // One step on the device. An error is the engine's end.
  Status step();

 private:
  Status carry_out(const schedule::Start& start);
  Status carry_out(const schedule::MapPages& map);
  Status carry_out(const schedule::PrefillStep& step);
  Status carry_out(const schedule::DecodeStep& step);
  schedule::Outcome accept(wire::RequestId id, const ops::Sampled& sample);
  Status send_messages();

  Runtime& runtime_;
  Executor& executor_;
  grammar::TokenTrie token_trie_;
  Send send_;
  schedule::Scheduler scheduler_;
  std::map<wire::RequestId, Generation> generations_;
  std::vector<wire::FromEngine> messages_;
};

}  // namespace varve

#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/progress.h"

// What the engine leaves for the server's recorder, in the shared memory behind the progress block:
// a ring of lines, and what each of its streams has last been given. Neither side ever waits, and
// the server can read all of it after the engine's death.
namespace varve::wire {

inline constexpr uint64_t kJournalBytes = 8 << 20;
inline constexpr size_t kMostTracedStreams = 24;
inline constexpr size_t kTracedOperations = 8;

struct TracedOperation {
  std::string_view name;
  std::string_view stage;
  int32_t layer = -1;
  int32_t position = -1;
};

struct StreamState {
  std::string name;        // "gpu0/compute"
  uint64_t submitted = 0;  // a graph counts as one
  uint64_t completed = 0;  // as far as the engine has seen
  std::string waiting_for;
  std::string last_completed;               // "matmul (prefill, layer 3, position 512)"
  std::vector<std::string> last_submitted;  // oldest first
};

struct JournalHead;
struct StreamSlot;

// The engine's hold on one stream's place. One without a place does nothing.
class StreamTrace {
 public:
  explicit StreamTrace(StreamSlot* slot = nullptr) : slot_(slot) {}

  // Returns the operation's number.
  uint64_t submitted(const TracedOperation& operation) const;
  void completed(uint64_t number, const TracedOperation& operation) const;
  void waiting_for(std::string_view what) const;

 private:
  StreamSlot* slot_;
};

class Journal {
 public:
  // `shared` begins with the progress block. If nothing lies behind that, nothing is kept.
  explicit Journal(std::span<std::byte> shared = {});
  bool is_kept() const { return head_ != nullptr; }

  // For the engine.
  void begin_engine() const;
  // All of the lines or, if they do not fit or another task is appending, none.
  bool append(std::string_view lines) const;
  bool is_half_empty() const;
  StreamTrace trace_stream(size_t index, std::string_view name) const;

  // For the server.
  std::string take_lines() const;
  std::vector<StreamState> streams(size_t operations) const;

 private:
  JournalHead* head_ = nullptr;
  std::span<char> ring_;
};

}  // namespace varve::wire

#include "engine/protocol/journal.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "engine/protocol/shared_text.h"

namespace varve::wire {

// Zeroed memory is a valid journal. What is read of a running engine may be of different moments.
struct StreamSlot {
  struct Operation {
    SharedText<24> name;
    SharedText<16> stage;
    std::atomic<int32_t> layer;
    std::atomic<int32_t> position;

    void store(const TracedOperation& operation) {
      name.store(operation.name);
      stage.store(operation.stage);
      layer.store(operation.layer, std::memory_order_relaxed);
      position.store(operation.position, std::memory_order_relaxed);
    }
    std::string describe() const {
      std::string text = name.load() + " (" + stage.load();
      if (layer >= 0) text += fmt::format(", layer {}", layer.load());
      if (position >= 0) text += fmt::format(", position {}", position.load());
      return text + ")";
    }
  };

  SharedText<32> name;
  SharedText<64> waiting_for;
  std::atomic<uint64_t> submitted;
  std::atomic<uint64_t> completed;
  Operation last_completed;
  std::array<Operation, kTracedOperations> last_submitted;  // a ring
};

struct JournalHead {
  // Bytes since the server started.
  std::atomic<uint64_t> appended;
  std::atomic<uint64_t> taken;
  std::atomic<bool> is_appending;
  std::array<StreamSlot, kMostTracedStreams> streams;
};

uint64_t StreamTrace::submitted(const TracedOperation& operation) const {
  if (slot_ == nullptr) return 0;
  const uint64_t before = slot_->submitted.load(std::memory_order_relaxed);
  slot_->last_submitted[before % kTracedOperations].store(operation);
  slot_->submitted.store(before + 1, std::memory_order_release);
  return before + 1;
}

void StreamTrace::completed(uint64_t number, const TracedOperation& operation) const {
  if (slot_ == nullptr) return;
  slot_->waiting_for.store("");
  if (number <= slot_->completed) return;
  slot_->last_completed.store(operation);
  slot_->completed = number;
}

void StreamTrace::waiting_for(std::string_view what) const {
  if (slot_ != nullptr) slot_->waiting_for.store(what);
}

Journal::Journal(std::span<std::byte> shared) {
  if (shared.size() <= kProgressBytes + sizeof(JournalHead)) return;
  head_ = reinterpret_cast<JournalHead*>(shared.data() + kProgressBytes);
  ring_ = {reinterpret_cast<char*>(head_ + 1), shared.size() - kProgressBytes - sizeof *head_};
}

void Journal::begin_engine() const {
  if (!is_kept()) return;
  head_->is_appending = false;
  for (StreamSlot& slot : head_->streams) slot.name.store("");
}

bool Journal::append(std::string_view lines) const {
  if (!is_kept() || head_->is_appending.exchange(true)) return false;
  const uint64_t appended = head_->appended;
  const bool fits = appended - head_->taken + lines.size() <= ring_.size();
  if (fits) {
    const std::span<char> to_end = ring_.subspan(appended % ring_.size());
    const size_t first = lines.copy(to_end.data(), to_end.size());
    lines.copy(ring_.data(), lines.size() - first, first);
    head_->appended = appended + lines.size();
  }
  head_->is_appending = false;
  return fits;
}

bool Journal::is_half_empty() const {
  return is_kept() && head_->appended - head_->taken <= ring_.size() / 2;
}

StreamTrace Journal::trace_stream(size_t index, std::string_view name) const {
  if (!is_kept() || index >= kMostTracedStreams) return StreamTrace();
  StreamSlot& slot = head_->streams[index];
  slot.submitted = slot.completed = 0;
  slot.waiting_for.store("");
  slot.name.store(name);
  return StreamTrace(&slot);
}

std::string Journal::take_lines() const {
  if (!is_kept()) return "";
  const uint64_t appended = head_->appended;
  const uint64_t taken = head_->taken;
  std::string lines;
  // A failing engine may have written anything anywhere.
  if (const uint64_t size = appended - taken; size <= ring_.size()) {
    const std::span<char> to_end = ring_.subspan(taken % ring_.size());
    lines.assign(to_end.data(), std::min<uint64_t>(size, to_end.size()));
    lines.append(ring_.data(), size - lines.size());
  }
  head_->taken = appended;
  lines.resize(lines.rfind('\n') + 1);
  return lines;
}

std::vector<StreamState> Journal::streams(size_t operations) const {
  std::vector<StreamState> states;
  if (!is_kept()) return states;
  for (const StreamSlot& slot : head_->streams) {
    StreamState state{slot.name.load(), slot.submitted, slot.completed, slot.waiting_for.load()};
    if (state.name.empty()) continue;
    if (state.completed > 0) state.last_completed = slot.last_completed.describe();
    const auto known = std::min<uint64_t>({operations, kTracedOperations, state.submitted});
    for (uint64_t number = state.submitted - known; number < state.submitted; ++number) {
      state.last_submitted.push_back(slot.last_submitted[number % kTracedOperations].describe());
    }
    states.push_back(std::move(state));
  }
  return states;
}

}  // namespace varve::wire

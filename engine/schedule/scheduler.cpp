#include "engine/schedule/scheduler.h"

#include <algorithm>
#include <utility>

#include "engine/runtime/status.h"

namespace varve::schedule {
namespace {

constexpr int32_t kSafeChunkTokens = 32;

int32_t take_lowest(std::set<int32_t>& free) { return free.extract(free.begin()).value(); }

}  // namespace

Scheduler::Scheduler(const Limits& limits) : limits_(limits) {
  for (int32_t slot = 0; slot < limits.slots; ++slot) free_slots_.insert(slot);
  for (int32_t page = 0; page < limits.pages; ++page) free_pages_.insert(page);
}

Decisions Scheduler::handle(const Event& event) {
  std::visit([this](const auto& body) { on(body); }, event);
  return std::exchange(decisions_, {});
}

void Scheduler::on(const Arrived& arrived) {
  waiting_.push_back({.id = arrived.id, .tokens = arrived.tokens, .safe_mode = arrived.safe_mode});
}

void Scheduler::on(const Left& left) {
  std::erase_if(waiting_, [&](const Sequence& sequence) { return sequence.id == left.id; });
  stop_running(left.id);
}

void Scheduler::on(const StepDone& done) {
  if (decoding_) {
    pacer_.decoded(done.elapsed);
  } else {
    pacer_.prefilled(chunk_->tokens, chunk_->layer_count, done.elapsed);
    if (chunk_->first_layer + chunk_->layer_count == limits_.layers) {
      find_running(chunk_->id)->computed += chunk_->tokens;
      chunk_.reset();
    }
  }
  for (const Outcome& outcome : done.outcomes) {
    Sequence& sequence = *find_running(outcome.id);
    sequence.tokens += outcome.new_tokens;
    sequence.computed = sequence.tokens - 1;
    sequence.decoding = true;
    if (outcome.finished) stop_running(outcome.id);
  }
}

void Scheduler::on(const DeviceIdle& /*idle*/) {
  make_room_to_decode();
  admit();
  if (pacer_.owes_decode() && plan_decode()) return;
  if (!plan_prefill()) plan_decode();
}

void Scheduler::admit() {
  while (!waiting_.empty() && !free_slots_.empty()) {
    Sequence& next = waiting_.front();
    if (!running_.empty()) {
      // A page to spare for each, or the newcomer would be sent back at once.
      const size_t needed = pages_for(next.tokens) + running_.size() + 1;
      if (next.safe_mode || running_.front().safe_mode || needed > free_pages_.size()) return;
    }
    next.slot = take_lowest(free_slots_);
    grow(next, next.tokens);
    decisions_.emplace_back(Start{next.id, next.slot});
    running_.push_back(std::move(next));
    waiting_.pop_front();
  }
}

void Scheduler::grow(Sequence& sequence, int32_t tokens) {
  MapPages added{sequence.slot, static_cast<int32_t>(sequence.pages.size())};
  while (std::ssize(sequence.pages) < pages_for(tokens)) {
    VARVE_CHECK(!free_pages_.empty());
    added.pages.push_back(sequence.pages.emplace_back(take_lowest(free_pages_)));
  }
  if (!added.pages.empty()) decisions_.emplace_back(std::move(added));
}

void Scheduler::make_room_to_decode() {
  for (size_t index = 0; index < running_.size();) {
    Sequence& sequence = running_[index];
    if (std::ssize(sequence.pages) >= pages_for(sequence.tokens) || !free_pages_.empty()) {
      grow(sequence, sequence.tokens);
      ++index;
      continue;
    }
    const Sequence& youngest = running_.back();
    waiting_.push_front({.id = youngest.id, .tokens = youngest.tokens});
    stop_running(youngest.id);
  }
}

void Scheduler::stop_running(RequestId id) {
  const auto found = std::ranges::find(running_, id, &Sequence::id);
  if (found == running_.end()) return;
  free_slots_.insert(found->slot);
  free_pages_.insert(found->pages.begin(), found->pages.end());
  if (chunk_ && chunk_->id == id) chunk_.reset();
  running_.erase(found);
}

bool Scheduler::plan_decode() {
  DecodeStep step;
  for (const Sequence& sequence : running_) {
    if (sequence.decoding) step.members.push_back({sequence.id, sequence.slot});
    if (sequence.safe_mode) step.use_graph = false;
  }
  if (step.members.empty()) return false;
  decisions_.emplace_back(std::move(step));
  decoding_ = true;
  return true;
}

bool Scheduler::plan_prefill() {
  if (chunk_) {
    chunk_->first_layer += chunk_->layer_count;
  } else {
    Sequence* next = nullptr;
    for (Sequence& sequence : running_) {
      if (sequence.decoding) continue;
      if (next == nullptr || sequence.last_turn < next->last_turn) next = &sequence;
    }
    if (next == nullptr) return false;
    next->last_turn = ++turns_;
    const int32_t most =
        std::min(limits_.chunk_tokens, next->safe_mode ? kSafeChunkTokens : INT32_MAX);
    chunk_ = {next->id, next->slot, next->computed, std::min(most, next->tokens - next->computed)};
  }
  chunk_->layer_count =
      std::min(pacer_.layers_in_a_slice(chunk_->tokens), limits_.layers - chunk_->first_layer);
  decisions_.emplace_back(*chunk_);
  decoding_ = false;
  return true;
}

Scheduler::Sequence* Scheduler::find_running(RequestId id) {
  const auto found = std::ranges::find(running_, id, &Sequence::id);
  VARVE_CHECK(found != running_.end());
  return &*found;
}

int32_t Scheduler::pages_for(int32_t tokens) const {
  return (tokens + limits_.page_tokens - 1) / limits_.page_tokens;
}

}  // namespace varve::schedule

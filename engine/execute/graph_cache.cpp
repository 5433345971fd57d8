#include "engine/execute/graph_cache.h"

#include <algorithm>

namespace varve {

Result<const StepGraphs*> GraphCache::find(int32_t key, const std::function<Program()>& describe) {
  // An attempt costs several steps' time, and memory seldom comes back soon.
  constexpr uint64_t kUsesBetweenAttempts = 4096;
  ++uses_;
  if (!entries_.contains(key)) {
    if (limit_ == 0 || uses_ < next_attempt_) return nullptr;
    if (entries_.size() == limit_) {
      entries_.erase(std::ranges::min_element(
          entries_, {}, [](const auto& entry) { return entry.second.last_use; }));
    }
    Result<Entry> created = create(describe());
    if (created.is(ErrorCode::out_of_memory)) {
      runtime_.log(LogLevel::warning, "graph_failed",
                   "decoding without a graph: " + created.error().message,
                   fields_of(created.error()));
      next_attempt_ = uses_ + kUsesBetweenAttempts;
      return nullptr;
    }
    VARVE_ASSIGN(entries_[key], std::move(created));
  }
  Entry& entry = entries_[key];
  entry.last_use = uses_;
  return &entry.graphs;
}

Result<GraphCache::Entry> GraphCache::create(const Program& program) {
  Entry entry;
  VARVE_ASSIGN(entry.reservation, ledger_.reserve(bytes_, "graphs"));
  VARVE_ASSIGN(entry.graphs.device, device_.create_graph(program.operations));
  if (!program.host_operations.empty()) {
    VARVE_ASSIGN(entry.graphs.host, host_->create_graph(program.host_operations));
  }
  return entry;
}

}  // namespace varve

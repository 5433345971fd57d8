#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

constexpr int64_t kIdleServerSockets = 2;  // its listener and its link
constexpr int64_t kIdleServerTasks = 8;
constexpr int64_t kMostGraphs = 2 * 16;  // for the GPU and for the CPU
// A model with recurrent state has a second set: 16 that commit drafts, and with an MTP layer a
// pair that drafts for each number of requests.
constexpr int64_t kMostCommitGraphs = 16;
// One step may be under way, with a draft.
constexpr int32_t kMostTokensAfterCancel = 16;

}  // namespace

void check_leaks(const History& history, Findings findings) {
  for (const auto& [key, request] : history.requests) {
    if (request.tokens_after_cancel <= kMostTokensAfterCancel) continue;
    findings.add(request.submitted, "request {} got {} tokens after it was cancelled", key.id,
                 request.tokens_after_cancel);
  }
  for (const LogLine& line : history.log) {
    if (line.event != "cache_blocks_leaked") continue;
    findings.add(line.when, "with no request left, {} cache blocks are held", line.field("blocks"));
  }
  if (!history.holdings) return;
  const Holdings& held = *history.holdings;
  const auto at_most = [&](int64_t count, int64_t limit, std::string_view what) {
    if (count <= limit) return;
    findings.add(history.shut_down, "with no client left there are {} {}", count, what);
  };
  at_most(held.requests, 0, "requests in the server");
  at_most(held.body_bytes, 0, "bytes of request bodies in the server");
  at_most(held.server_sockets, kIdleServerSockets, "sockets in the server");
  at_most(held.server_tasks, kIdleServerTasks, "tasks in the server");
  const auto cards =  // of a split
      std::ranges::count_if(history.log, [&](const LogLine& line) {
        return line.event == "memory_planned" && line.when >= history.engines.back().started;
      });
  const auto& model = history.scenario.model;
  const int64_t graphs = kMostGraphs +
                         (features_of(model.architecture).delta_net ? kMostCommitGraphs : 0) +
                         (model.mtp ? 2 * history.options.engine.parallel : 0);
  at_most(held.graphs, graphs * std::max<int64_t>(cards, 1), "graphs");
  at_most(held.new_device_buffers, 0, "more device buffers than when the engine became ready");
}

}  // namespace varve::sim

#include "engine/mtp_drafts.h"

#include <numeric>

#include "kernels/math.h"

namespace varve {
namespace {

// Whether the chain goes on.
bool extend(DraftChain& chain, const ops::Sampled& sample, double least_probability) {
  if (sample.non_finite > 0 || math::exp(sample.chosen.logprob) < least_probability) return false;
  chain.drafts->push_back(sample.chosen.token);
  chain.row.token = sample.chosen.token;
  ++chain.row.position;
  return chain.ahead.append_draft(sample.chosen.token) && std::ssize(*chain.drafts) < chain.most;
}

}  // namespace

// A draft is drawn with the seed, penalties and grammar of the token that it stands for. So the
// two are the same token whenever their logits are close enough, at any temperature.
Result<int32_t> draw_mtp_drafts(Executor& executor, std::vector<DraftChain> chains,
                                double least_probability) {
  std::vector<size_t> open(chains.size());
  std::iota(open.begin(), open.end(), 0);
  int32_t steps = 0;
  for (; !open.empty(); ++steps) {
    std::vector<ops::Row> rows;
    SampleInput input;
    for (const size_t chain : open) {
      rows.push_back(chains[chain].row);
      chains[chain].ahead.describe_next(input);
    }
    VARVE_ASSIGN(const auto samples, executor.draft(rows, input, /*first=*/steps == 0));
    std::vector<size_t> still_open;
    for (size_t row = 0; row < open.size(); ++row) {
      if (extend(chains[open[row]], samples[row], least_probability))
        still_open.push_back(open[row]);
    }
    open.swap(still_open);
  }
  return steps;
}

}  // namespace varve

#include "bench/model/expert_traffic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace varve::bench {

ExpertTraffic::ExpertTraffic(const MemoryPlan& plan, const experts::Usage& usage, int32_t streams,
                             int32_t length) {
  const Footprint& bytes = plan.footprint;
  const ExpertLayers& all = bytes.shape.experts;
  const auto total = static_cast<double>(std::reduce(usage.choices.begin(), usage.choices.end()));
  for (int32_t expert = 0; expert < all.count(); ++expert) {
    const double share = total > 0 ? usage.choices[expert] / total : 1.0 / all.count();
    experts_.push_back({std::min(1.0, share * all.used * all.layers.size()),
                        all.layers[expert / all.per_layer].cached_bytes()});
  }
  std::ranges::stable_sort(experts_, std::greater(), &Expert::chance);
  uint64_t used_bytes =
      bytes.weights + streams * (bytes.slot_state + bytes.page * length / plan.layout.page_tokens);
  for (Expert& expert : experts_) {
    used_bytes += expert.bytes;
    expert.cached = !plan.experts.on_gpu || used_bytes <= plan.budget_bytes;
  }
}

ExpertTraffic::Bytes ExpertTraffic::needed_by(double tokens) const {
  Bytes needed;
  for (const Expert& expert : experts_) {
    (expert.cached ? needed.cached : needed.missed) +=
        (1 - std::pow(1 - expert.chance, tokens)) * expert.bytes;
  }
  return needed;
}

}  // namespace varve::bench

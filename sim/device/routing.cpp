#include "sim/device/routing.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace varve::sim {

const std::vector<uint16_t>& Popularity::urn(int32_t layer, int32_t experts) {
  if (std::exchange(experts_, experts) != experts) urns_.clear();
  const auto index = static_cast<size_t>(std::max(layer, 0));
  if (index >= urns_.size()) urns_.resize(index + 1);
  std::vector<uint16_t>& urn = urns_[index];
  if (!urn.empty()) return urn;

  std::vector<uint16_t> ranked(experts);
  std::iota(ranked.begin(), ranked.end(), 0);
  Random order = orders_.derive("layer", index);
  for (int32_t rank = 0; rank < experts; ++rank) {
    std::swap(ranked[rank], ranked[order.between(rank, experts - 1)]);
    urn.insert(urn.end(), (4 * experts + rank + 1) / (rank + 2), ranked[rank]);
  }
  return urn;
}

void Popularity::choose(int32_t layer, int32_t rows, int32_t used, Random& random,
                        std::vector<int32_t>& counts) {
  const std::vector<uint16_t>& tickets = urn(layer, static_cast<int32_t>(counts.size()));
  last_row_.assign(counts.size(), -1);
  for (int32_t row = 0; row < rows; ++row) {
    for (int32_t chosen = 0; chosen < std::min(used, experts_);) {
      const uint16_t expert = tickets[random.below(tickets.size())];
      if (std::exchange(last_row_[expert], row) == row) continue;
      ++counts[expert];
      ++chosen;
    }
  }
}

}  // namespace varve::sim

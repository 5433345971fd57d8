#include "engine/execute/rounds.h"

#include <algorithm>
#include <utility>

namespace varve::split {
namespace {

// Whole chunks: what the line does between two hand-overs.
std::vector<Round> beats_of(std::span<const int32_t> bounds, int32_t chunks) {
  const size_t cards = bounds.size() - 1;
  std::vector<Round> beats(chunks + cards - 1);
  for (size_t card = 0; card < cards; ++card) {
    for (int32_t chunk = 0; chunk < chunks; ++chunk) {
      beats[card + chunk].push_back({card, chunk, bounds[card], bounds[card + 1] - bounds[card]});
    }
  }
  return beats;
}

int32_t length_of(const Round& beat) {
  return std::ranges::max(beat, {}, &Share::layer_count).layer_count;
}

}  // namespace

std::vector<Round> plan_rounds(std::span<const int32_t> bounds, int32_t chunks, int32_t first_layer,
                               int32_t layer_count) {
  const std::vector<Round> beats = beats_of(bounds, chunks);
  int32_t total = 0;
  for (const Round& beat : beats) total += length_of(beat);
  int32_t begin = first_layer * total / bounds.back();
  int32_t end = (first_layer + layer_count) * total / bounds.back();

  std::vector<Round> rounds;
  for (const Round& beat : beats) {
    const int32_t length = length_of(beat);
    Round round;
    for (const Share& all : beat) {
      const int32_t from = all.layer_count * std::clamp(begin, 0, length) / length;
      const int32_t to = all.layer_count * std::clamp(end, 0, length) / length;
      if (to > from) round.push_back({all.card, all.chunk, all.first_layer + from, to - from});
    }
    if (!round.empty()) rounds.push_back(std::move(round));
    begin -= length;
    end -= length;
  }
  return rounds;
}

}  // namespace varve::split

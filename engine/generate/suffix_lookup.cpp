#include "engine/generate/suffix_lookup.h"

#include <algorithm>

namespace varve::draft {

// A plain scan needs no index to build or keep, and is a small part of a step at any length.
Draft look_up_suffix(std::span<const int32_t> tokens, int32_t least_match, int32_t length) {
  constexpr int32_t kLongestMatch = 32;
  if (least_match < 1 || length < 1) return {};
  const auto last = static_cast<int32_t>(tokens.size()) - 1;
  int32_t best_match = 0;
  int32_t best_end = 0;
  for (int32_t end = last - 1; end >= 0 && best_match < kLongestMatch; --end) {
    if (tokens[end] != tokens[last]) continue;
    const int32_t limit = std::min(end + 1, kLongestMatch);
    int32_t match = 1;
    while (match < limit && tokens[end - match] == tokens[last - match]) ++match;
    if (match > best_match) {
      best_match = match;
      best_end = end;
    }
  }
  if (best_match < least_match) return {};

  // A match close to the end is a repetition, which goes on into the draft itself.
  Draft draft{.matched = best_match};
  for (int32_t i = 0; i < length; ++i) {
    draft.tokens.push_back(tokens[best_end + 1 + i % (last - best_end)]);
  }
  return draft;
}

}  // namespace varve::draft

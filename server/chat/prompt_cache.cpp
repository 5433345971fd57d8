#include "server/chat/prompt_cache.h"

#include <algorithm>

namespace varve::chat {

void PromptCache::remember(Transcript transcript) {
  std::erase_if(entries_, [&](const Entry& older) {
    return std::ranges::mismatch(*older.transcript, transcript).in1 == older.transcript->end();
  });
  if (entries_.size() == kCapacity) entries_.erase(entries_.begin());
  size_t bytes = 0;
  for (const auto& turn : transcript) {
    bytes += sizeof(TokenizedTurn) + turn->text.text.size() +
             std::span(turn->text.markers).size_bytes() + std::span(turn->tokens).size_bytes();
  }
  entries_.push_back({std::make_shared<const Transcript>(std::move(transcript)), bytes});
}

size_t PromptCache::bytes() const {
  size_t sum = 0;
  for (const Entry& entry : entries_) sum += entry.bytes;
  return sum;
}

Transcript PromptCache::longest_start(std::span<const TurnText> turns) const {
  std::span<const Transcript::value_type> longest;
  for (const Entry& entry : entries_) {
    const Transcript* transcript = entry.transcript.get();
    const auto text_of = [](const auto& turn) -> const TurnText& { return turn->text; };
    const auto end = std::ranges::mismatch(*transcript, turns, {}, text_of).in1;
    if (end - transcript->begin() >= std::ssize(longest)) longest = {transcript->begin(), end};
  }
  return {longest.begin(), longest.end()};
}

}  // namespace varve::chat

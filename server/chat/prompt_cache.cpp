#include "server/chat/prompt_cache.h"

#include <algorithm>

namespace varve::chat {

void PromptCache::remember(Transcript transcript) {
  std::erase_if(transcripts_, [&](const auto& older) {
    return std::ranges::mismatch(*older, transcript).in1 == older->end();
  });
  if (transcripts_.size() == kCapacity) transcripts_.erase(transcripts_.begin());
  transcripts_.push_back(std::make_shared<const Transcript>(std::move(transcript)));
}

Transcript PromptCache::longest_start(std::span<const TurnText> turns) const {
  std::span<const Transcript::value_type> longest;
  for (const auto& transcript : transcripts_) {
    const auto text_of = [](const auto& turn) -> const TurnText& { return turn->text; };
    const auto end = std::ranges::mismatch(*transcript, turns, {}, text_of).in1;
    if (end - transcript->begin() >= std::ssize(longest)) longest = {transcript->begin(), end};
  }
  return {longest.begin(), longest.end()};
}

}  // namespace varve::chat

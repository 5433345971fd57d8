// A prompt cache for each owner. A shared one would let a client tell, from its count of tokens or
// from the time that tokenizing took, that somebody else has sent the same text.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "server/chat/prompt_cache.h"

namespace varve::api {

// Like a PromptCache, it is cheap to copy.
class PromptCaches {
 public:
  static constexpr size_t kMostOwners = 16;
  // Beyond this, only the latest owner's stays.
  static constexpr size_t kMostBytes = 256 << 20;

  chat::PromptCache of(const std::string& owner) const {
    const auto found = std::ranges::find(entries_, owner, &Entry::owner);
    return found == entries_.end() ? chat::PromptCache() : found->cache;
  }

  // The caches that were used longest ago make room.
  void remember(const std::string& owner, chat::Transcript transcript) {
    Entry latest{owner, of(owner)};
    latest.cache.remember(std::move(transcript));
    std::erase_if(entries_, [&](const Entry& entry) { return entry.owner == owner; });
    size_t bytes = latest.cache.bytes();
    size_t kept = 0;
    for (; kept < std::min(entries_.size(), kMostOwners - 1); ++kept) {
      bytes += entries_[kept].cache.bytes();
      if (bytes > kMostBytes) break;
    }
    entries_.resize(kept);
    entries_.insert(entries_.begin(), std::move(latest));
  }

 private:
  struct Entry {
    std::string owner;
    chat::PromptCache cache;
  };

  std::vector<Entry> entries_;  // the latest first
};

}  // namespace varve::api

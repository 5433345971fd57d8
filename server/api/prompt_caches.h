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

  // It replaces the one that was used longest ago, if need be. Valid until the next call.
  chat::PromptCache& of(const std::string& owner) {
    const auto found = std::ranges::find(entries_, owner, &Entry::owner);
    if (found != entries_.end()) {
      std::rotate(found, found + 1, entries_.end());
    } else {
      if (entries_.size() == kMostOwners) entries_.erase(entries_.begin());
      entries_.push_back({owner});
    }
    return entries_.back().cache;
  }

 private:
  struct Entry {
    std::string owner;
    chat::PromptCache cache;
  };

  std::vector<Entry> entries_;
};

}  // namespace varve::api

#pragma once

#include <map>

#include "engine/cache/prefix_hashes.h"
#include "engine/generate/generation.h"
#include "engine/generate/suffix_lookup.h"

namespace varve {

// All that the engine knows of a request and the scheduler may not.
struct Request {
  Request(wire::Submit submit, grammar::TokenTrie& trie, cache::PrefixHashes no_tokens)
      : generation(std::move(submit), trie), hashes(std::move(no_tokens)) {}

  cache::Mark mark_at(int32_t position) const { return hashes.at(generation.tokens(), position); }

  Generation generation;
  cache::PrefixHashes hashes;
  draft::Draft draft;  // for its next step
  bool started = false;
  // Since the server was last told.
  int32_t drafts_tried = 0;
  int32_t drafts_accepted = 0;
  bool drafts_from_mtp = false;
};

using Requests = std::map<wire::RequestId, Request>;

}  // namespace varve

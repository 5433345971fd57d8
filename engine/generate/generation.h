// All that decides one request's next token, apart from the model: sampling parameters and
// penalties, stops, grammars and drafts. The draw itself happens on the device (ops::Sample).
//
// Start with Generation, which owns a request's tokens. Its Guide (guide.h) follows the answer's
// text, to mask tokens by a grammar (grammar/) and to end the answer. suffix_lookup.h drafts tokens
// for speculative decoding, from earlier repeats in the context.
#pragma once

#include <cstdint>
#include <map>
#include <span>

#include "engine/execute/sample_input.h"
#include "engine/formats/gguf/vocabulary.h"
#include "engine/generate/guide.h"
#include "engine/protocol/messages.h"

namespace varve {

// Its state is a function of the request and its tokens alone, so a request that is submitted again
// after a restart goes on as it would have.
class Generation {
 public:
  // `request` has passed check_request().
  Generation(wire::Submit request, grammar::TokenTrie& trie);

  const wire::Submit& request() const { return request_; }
  std::span<const wire::TokenId> tokens() const { return request_.tokens; }
  int32_t size() const { return static_cast<int32_t>(request_.tokens.size()); }

  // Adds the request for the next token.
  void describe_next(SampleInput& input) const;
  // How many of the likeliest tokens append() needs with a token.
  int32_t alternatives() const;
  // Sets how it ends the answer or the reasoning. A token that would leave no answer, such as an
  // end token inside the reasoning, is replaced by the first of the reasoning's forced ending.
  void append(wire::Token& drawn);
  // False if nothing can be drafted after it.
  bool append_draft(wire::TokenId token);

 private:
  wire::Finish push(wire::TokenId token);
  wire::Finish observe(wire::TokenId token);

  wire::Submit request_;
  const gguf::Vocabulary* vocabulary_;
  Guide guide_;
  std::map<wire::TokenId, float> biases_;
  std::map<wire::TokenId, int32_t> counts_;  // in the answer; empty without penalties
};

// Whether the request lies within the model's vocabulary and the context.
Status check_request(const wire::Submit& request, int32_t vocabulary, int32_t context);

}  // namespace varve

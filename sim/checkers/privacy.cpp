// Each request's reused tokens must be the start of something that its owner has sent or been sent.

#include <algorithm>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

int64_t shared_tokens(const EngineRequest& request, const EngineRequest& other) {
  std::vector<wire::TokenId> tokens = other.submit.tokens;
  for (const wire::Token& token : other.tokens) tokens.push_back(token.token);
  return std::ranges::mismatch(tokens, request.submit.tokens).in1 - tokens.begin();
}

}  // namespace

void check_privacy(const History& history, Findings findings) {
  const auto has_an_owner = [](const Client& one) {
    return one.key > 0 || !one.cache_salt.empty();
  };
  if (std::ranges::none_of(history.scenario.clients, has_an_owner)) return;
  // A session's request, or one whose client left before the response, may be anybody's.
  std::map<RequestKey, std::string> owners;
  for (const Attempt& attempt : history.attempts) {
    for (int64_t choice = 0; choice < attempt.choices; ++choice) {
      if (const auto* found = history.request_of(attempt, choice))
        owners[found->first] = attempt.owner;
    }
  }
  for (const auto& [key, owner] : owners) {
    const EngineRequest& request = history.requests.at(key);
    int64_t own = 0;
    for (const auto& [other_key, other] : history.requests) {
      if (other_key == key || (owners.contains(other_key) && owners.at(other_key) != owner))
        continue;
      own = std::max(own, shared_tokens(request, other));
    }
    if (request.reused_at_first.value_or(0) <= own) continue;
    findings.add(request.submitted,
                 "request {} reused {} tokens, and its owner had sent only {} of them", key.id,
                 *request.reused_at_first, own);
  }
}

}  // namespace varve::sim

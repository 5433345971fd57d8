#include "server/api/defaults.h"

#include <algorithm>

#include "engine/protocol/values.h"

namespace varve::api {
namespace {

// Unlike a request's, these fields were typed by a person.
void reject_unknown_fields(const Field& sampling) {
  const std::vector<std::string> known = {"temperature",
                                          "top_k",
                                          "top_p",
                                          "min_p",
                                          "presence_penalty",
                                          "frequency_penalty",
                                          "repeat_penalty",
                                          "repetition_penalty"};
  for (const auto& [name, field] : sampling.members()) {
    if (std::find(known.begin(), known.end(), name) != known.end()) continue;
    field.reject("is not a sampling field" + suggestion(name, known));
  }
}

}  // namespace

void RequestDefaults::fill_in(chat::Conversation& conversation) const {
  if (!conversation.thinking) conversation.thinking = thinking;
  // A request that switches thinking on overrules the level "none", and no other.
  const bool is_overruled = conversation.thinking == true && effort == Effort::none;
  if (!conversation.effort && !is_overruled) conversation.effort = effort;
}

Result<RequestDefaults> read_defaults(const ServerOptions& options) {
  RequestDefaults defaults;
  if (!options.sampling.empty()) {
    const Status read = read_json(options.sampling, [&](const Field& sampling) {
      reject_unknown_fields(sampling);
      defaults.sampling = read_sampling(sampling);
    });
    if (!read.ok()) return read.error().within("sampling");
  }
  defaults.effort = options.reasoning_effort;
  if (defaults.effort) defaults.thinking = defaults.effort != Effort::none;
  return defaults;
}

}  // namespace varve::api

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
  const bool is_overruled = conversation.thinking == true && effort == chat::Effort::none;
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
  if (options.reasoning_effort != "auto") {
    chat::Conversation conversation;
    VARVE_TRY(read_json(fmt::format(R"({{"effort":"{}"}})", options.reasoning_effort),
                        [&](const Field& root) { read_effort(root["effort"], conversation); }));
    defaults.thinking = conversation.thinking;
    defaults.effort = conversation.effort;
  }
  return defaults;
}

}  // namespace varve::api

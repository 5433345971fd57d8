#pragma once

#include "engine/protocol/server_options.h"
#include "server/api/request.h"

namespace varve::api {

// What --sampling and --reasoning-effort say, for requests that do not.
struct RequestDefaults {
  chat::SamplingChoices sampling;
  std::optional<bool> thinking;
  std::optional<Effort> effort;

  void fill_in(chat::Conversation& conversation) const;
};

Result<RequestDefaults> read_defaults(const ServerOptions& options);

}  // namespace varve::api

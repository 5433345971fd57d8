#pragma once

#include <memory>

#include "server/api/dialect.h"
#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

// Anthropic's Messages.
std::unique_ptr<Dialect> messages_dialect();
void count_message_tokens(Service& service, http::Exchange& exchange);

GenerationRequest read_messages_request(const Field& body);

}  // namespace varve::api

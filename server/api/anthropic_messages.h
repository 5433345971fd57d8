#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "server/api/dialect.h"
#include "server/api/service.h"
#include "server/http/exchange.h"

namespace varve::api {

// Anthropic's Messages.
std::unique_ptr<Dialect> messages_dialect();
void count_message_tokens(Service& service, http::Exchange& exchange);

GenerationRequest read_messages_request(const Field& body);

// The signatures of thinking blocks. Nothing checks them, but clients drop thinking that has none,
// and send them back unchanged. `omitted` is the thinking that the block leaves out, if any.
std::string thinking_signature(std::string_view omitted);
// Empty for any other signature.
std::string omitted_thinking(std::string_view signature);

}  // namespace varve::api

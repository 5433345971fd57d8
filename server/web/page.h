// The chat and monitor page. Its files, in page/, are compiled into the binary, and use the same
// HTTP routes as any other client.
#pragma once

#include <optional>
#include <string_view>

#include "server/http/message.h"

namespace varve::web {

// A file of the chat and monitor page, by its path: "/", "/chat.js".
std::optional<http::Response> find_file(std::string_view path);

}  // namespace varve::web

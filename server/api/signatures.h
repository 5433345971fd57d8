// The signatures of Anthropic's thinking blocks. Nothing checks them, but clients drop thinking
// that has none, and send them back unchanged.
#pragma once

#include <string>
#include <string_view>

namespace varve::api {

// `omitted` is the thinking that the block leaves out, if any.
std::string thinking_signature(std::string_view omitted);
// Empty for any other signature.
std::string omitted_thinking(std::string_view signature);

}  // namespace varve::api

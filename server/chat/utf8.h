// What the tokenizer and chat templates need of UTF-8, beyond repairing it.
#pragma once

#include <string>
#include <string_view>

#include "engine/protocol/text.h"

namespace varve::chat {

// Normalisation form C of valid UTF-8, in time n log n.
std::string to_nfc(std::string_view text);

// Without the white space at either end, by Python's idea of it, which chat templates have.
std::string_view trim(std::string_view text);

}  // namespace varve::chat

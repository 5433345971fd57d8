#include "server/chat/tool_calls.h"

#include <algorithm>

namespace varve::chat {

bool CallText::is_end(size_t at) {
  furthest_ = std::max(furthest_, at);
  touched_end_ = touched_end_ || at >= text_.size();
  return at >= text_.size();
}

bool CallText::has(size_t at, std::string_view word) {
  return std::ranges::all_of(word, [&](char byte) { return this->at(at++) == byte; });
}

size_t CallText::find(char byte, size_t from) {
  const size_t found = std::min(text_.find(byte, from), text_.size());
  is_end(found);
  return found;
}

size_t CallText::skip(size_t from, std::string_view bytes) {
  const size_t found = std::min(text_.find_first_not_of(bytes, from), text_.size());
  is_end(found);
  return found;
}

}  // namespace varve::chat

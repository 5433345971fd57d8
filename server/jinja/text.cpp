#include "server/jinja/text.h"

#include <algorithm>

namespace varve::jinja {

Text& Text::append(std::string_view bytes, Origin origin) {
  memory_.grow(bytes.size());
  if (origin == Origin::markup) mark(bytes_.size(), bytes_.size() + bytes.size());
  bytes_ += bytes;
  return *this;
}

Text& Text::append(const Text& other, std::string_view part) {
  const auto from = static_cast<size_t>(part.data() - other.bytes_.data());
  const size_t to = from + part.size();
  const size_t start = bytes_.size();
  append(part);
  auto span = std::ranges::upper_bound(other.markup_, from, {}, &Span::end);
  for (; span != other.markup_.end() && span->begin < to; ++span) {
    mark(start + std::max(span->begin, from) - from, start + std::min(span->end, to) - from);
  }
  return *this;
}

void Text::mark(size_t begin, size_t end) {
  if (begin == end) return;
  if (!markup_.empty() && markup_.back().end == begin) {
    markup_.back().end = end;
    return;
  }
  memory_.grow(sizeof(Span));
  markup_.push_back({begin, end});
}

}  // namespace varve::jinja

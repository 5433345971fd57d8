// A string that knows which of its bytes are markup: the template's own words, as opposed to text
// from a request. Only markup may become a control token.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/jinja/failure.h"

namespace varve::jinja {

enum class Origin { request, markup };

class Text {
 public:
  explicit Text(Budget& budget) : memory_(budget) {}

  std::string_view bytes() const { return bytes_; }
  Budget& budget() const { return memory_.budget(); }

  Text& append(std::string_view bytes, Origin origin = Origin::request);
  Text& append(const Text& other) { return append(other, other.bytes()); }
  // `part` lies within `other`'s bytes.
  Text& append(const Text& other, std::string_view part);

  // Calls visit(bytes, origin) for each longest stretch of one origin, in order.
  template <class Visit>
  void for_each_stretch(const Visit& visit) const {
    size_t done = 0;
    for (const auto [begin, end] : markup_) {
      if (begin > done) visit(bytes().substr(done, begin - done), Origin::request);
      visit(bytes().substr(begin, end - begin), Origin::markup);
      done = end;
    }
    if (done < bytes_.size()) visit(bytes().substr(done), Origin::request);
  }

 private:
  struct Span {
    size_t begin;
    size_t end;
  };

  void mark(size_t begin, size_t end);

  Reservation memory_;
  std::string bytes_;
  std::vector<Span> markup_;  // in order, and no two touch
};

}  // namespace varve::jinja

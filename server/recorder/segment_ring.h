#pragma once

#include <deque>
#include <string>
#include <string_view>

namespace varve::recorder {

// The newest lines of a recording, as segments that are compressed one by one.
class SegmentRing {
 public:
  explicit SegmentRing(size_t most_packed_bytes) : most_packed_bytes_(most_packed_bytes) {}

  void append(std::string_view lines) { open_ += lines; }
  size_t open_bytes() const { return open_.size(); }
  // Compresses the open segment, and drops the oldest that are too many.
  void end_segment();
  // As gzip: the open segment, and as many before it as fit.
  std::string contents() const;

 private:
  struct Packed {
    std::string bytes;
    size_t text_bytes = 0;
  };

  // Where those begin that fit beside `newest`.
  std::deque<Packed>::const_iterator first_that_fits(size_t newest_bytes) const;

  size_t most_packed_bytes_;
  std::deque<Packed> packed_;
  std::string open_;
};

}  // namespace varve::recorder

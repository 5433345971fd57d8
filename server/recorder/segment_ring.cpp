#include "server/recorder/segment_ring.h"

#include "server/recorder/gzip.h"
#include "server/recorder/recording.h"

namespace varve::recorder {

void SegmentRing::end_segment() {
  packed_.push_back({gzip(open_), open_.size()});
  open_ = std::string();
  packed_.erase(packed_.begin(), first_that_fits(0));
}

std::string SegmentRing::contents() const {
  const std::string newest = gzip(open_);
  std::string all;
  for (auto segment = first_that_fits(newest.size()); segment != packed_.end(); ++segment) {
    all += segment->bytes;
  }
  return all + newest;
}

std::deque<SegmentRing::Packed>::const_iterator SegmentRing::first_that_fits(
    size_t newest_bytes) const {
  auto first = packed_.end();
  for (size_t bytes = newest_bytes, text_bytes = 0; first != packed_.begin(); --first) {
    bytes += std::prev(first)->bytes.size();
    text_bytes += std::prev(first)->text_bytes;
    if (bytes > most_packed_bytes_ || text_bytes > kMostTextBytes / 2) break;
  }
  return first;
}

}  // namespace varve::recorder

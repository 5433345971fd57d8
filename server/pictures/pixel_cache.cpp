#include "server/pictures/pixel_cache.h"

#include <algorithm>

namespace varve::pictures {

PixelCache::Pixels PixelCache::find(const std::string& owner, const File& file) {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.hash_low == file.hash_low && entry.hash_high == file.hash_high &&
           entry.owner == owner;
  });
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.end(), entries_, found);
  return found->pixels;
}

Result<PixelCache::Pixels> PixelCache::add(const std::string& owner, const File& file,
                                           std::vector<uint8_t> decoded) {
  if (Pixels known = find(owner, file)) return known;  // another request decoded it meanwhile
  for (auto entry = entries_.begin();
       entry != entries_.end() && bytes_ + decoded.size() > limits_.kept_bytes;) {
    if (entry->pixels.use_count() > 1) {
      ++entry;
    } else {
      bytes_ -= entry->pixels->size();
      entry = entries_.erase(entry);
    }
  }
  if (bytes_ + decoded.size() > limits_.most_bytes) {
    return make_error(ErrorCode::overloaded,
                      "the server is overloaded: its requests hold {} MiB of pictures",
                      bytes_ >> 20);
  }
  entries_.push_back({file.hash_low, file.hash_high,
                      std::make_shared<const std::vector<uint8_t>>(std::move(decoded)), owner});
  bytes_ += entries_.back().pixels->size();
  return entries_.back().pixels;
}

}  // namespace varve::pictures

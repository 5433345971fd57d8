#include "engine/cache/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace varve::cache {

Hash extend(Hash before, std::span<const std::byte> bytes) {
  XXH3_state_t state;
  XXH3_INITSTATE(&state);
  XXH3_128bits_reset(&state);
  XXH3_128bits_update(&state, &before, sizeof before);
  XXH3_128bits_update(&state, bytes.data(), bytes.size());
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {hash.low64, hash.high64};
}

}  // namespace varve::cache

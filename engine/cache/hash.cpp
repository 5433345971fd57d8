#include "engine/cache/hash.h"

#define XXH_INLINE_ALL
#include <openssl/sha.h>
#include <xxhash.h>

#include <array>
#include <bit>

#include "engine/seam/status.h"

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

Hash checksum_of(const BlockKey& key, std::span<const std::byte> block) {
  const std::array place{key.mark.position, key.part};
  return extend(extend({key.mark.hash_low, key.mark.hash_high}, std::as_bytes(std::span(place))),
                block);
}

Hash seal(Hash hash) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  const auto* done =
      SHA256(reinterpret_cast<const unsigned char*>(&hash), sizeof hash, digest.data());
  VARVE_CHECK(done != nullptr);
  return std::bit_cast<std::array<Hash, 2>>(digest)[0];
}

}  // namespace varve::cache

#include "engine/protocol/model_part.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <vector>

namespace varve::wire {

Result<uint64_t> checksum_of_header(File& file, uint64_t header_bytes) {
  uint64_t checksum = 0;
  std::vector<std::byte> piece;
  for (uint64_t offset = 0; offset < header_bytes; offset += piece.size()) {
    piece.resize(std::min(header_bytes - offset, kMiB));
    VARVE_TRY(file.read_at(offset, piece));
    checksum = XXH3_64bits_withSeed(piece.data(), piece.size(), checksum);
  }
  return checksum;
}

}  // namespace varve::wire

#include "engine/seam/streams.h"

namespace varve {

Status read_exactly(ByteStream& stream, std::span<std::byte> into, Wait wait) {
  while (!into.empty()) {
    VARVE_ASSIGN(const size_t count, stream.read_some(into, wait));
    into = into.subspan(count);
  }
  return {};
}

Status write_all(ByteStream& stream, std::span<const std::byte> bytes, Wait wait) {
  while (!bytes.empty()) {
    VARVE_ASSIGN(const size_t count, stream.write_some(bytes, wait));
    bytes = bytes.subspan(count);
  }
  return {};
}

}  // namespace varve

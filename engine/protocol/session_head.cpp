#include "engine/protocol/session_head.h"

#include <array>
#include <span>

namespace varve::wire {
namespace {

constexpr uint32_t kSessionVersion = 2;
constexpr uint32_t kMostSessionTokens = 1 << 21;

struct SessionStart {
  std::array<char, 8> magic{'v', 'a', 'r', 'v', 'e', '-', 's', 's'};
  uint32_t version = 0;
  int32_t vocabulary = 0;
  uint32_t tokens = 0;
  uint32_t boundaries = 0;
  uint64_t checksum = 0;
};

// FNV-1a.
uint64_t checksum_of(std::span<const int32_t> numbers) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const std::byte byte : std::as_bytes(numbers)) {
    hash = (hash ^ std::to_integer<uint64_t>(byte)) * 0x100000001b3;
  }
  return hash;
}

}  // namespace

std::string SessionHead::to_bytes() const {
  std::vector<int32_t> numbers = tokens;
  numbers.insert(numbers.end(), boundaries.begin(), boundaries.end());
  const SessionStart start{.version = version,
                           .vocabulary = vocabulary,
                           .tokens = static_cast<uint32_t>(tokens.size()),
                           .boundaries = static_cast<uint32_t>(boundaries.size()),
                           .checksum = checksum_of(numbers)};
  return std::string(reinterpret_cast<const char*>(&start), sizeof start)
      .append(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(int32_t));
}

Result<SessionHead> SessionHead::read(File& file) {
  const auto refuse = [](std::string_view problem) {
    return make_error(ErrorCode::invalid_input, "the file {}", problem);
  };
  VARVE_ASSIGN(const uint64_t size, file.size());
  SessionStart start{.magic = {}};
  if (size >= sizeof start)
    VARVE_TRY(file.read_at(0, std::as_writable_bytes(std::span(&start, 1))));
  if (start.magic != SessionStart().magic) return refuse("is not a session that varve has saved");
  if (start.version < 1 || start.version > kSessionVersion) {
    return refuse(fmt::format("is of format {}, and this varve reads up to {}", start.version,
                              kSessionVersion));
  }
  const uint64_t count = uint64_t{start.tokens} + start.boundaries;
  if (start.tokens < 2 || count > 2 * kMostSessionTokens ||
      sizeof start + count * sizeof(int32_t) > size) {
    return refuse("is damaged");
  }
  std::vector<int32_t> numbers(count);
  VARVE_TRY(file.read_at(sizeof start, std::as_writable_bytes(std::span(numbers))));
  if (checksum_of(numbers) != start.checksum) return refuse("is damaged");
  const auto middle = numbers.begin() + start.tokens;
  return SessionHead{
      start.vocabulary, {numbers.begin(), middle}, {middle, numbers.end()}, start.version};
}

}  // namespace varve::wire

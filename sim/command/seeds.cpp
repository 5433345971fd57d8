#include "sim/command/seeds.h"

#include "engine/protocol/values.h"

namespace varve::sim {
namespace {

// Two whole numbers, the first at least `least` and the second no smaller.
std::optional<std::pair<uint64_t, uint64_t>> parse_pair(std::string_view text,
                                                        std::string_view between, int64_t least) {
  const size_t split = text.find(between);
  if (split == text.npos) return std::nullopt;
  const Result<int64_t> low = parse_integer(text.substr(0, split));
  const Result<int64_t> high = parse_integer(text.substr(split + between.size()));
  if (!low.ok() || !high.ok() || *low < least || *high < *low) return std::nullopt;
  return std::pair(*low, *high);
}

}  // namespace

Result<SeedRange> parse_seed(std::string_view text) {
  const Result<int64_t> seed = parse_integer(text);
  if (seed.ok() && *seed >= 0) return SeedRange{static_cast<uint64_t>(*seed), 1};
  return make_error(ErrorCode::invalid_input, "a seed is a whole number from 0 to {}, not '{}'",
                    INT64_MAX, text);
}

Result<SeedRange> parse_seeds(std::string_view text) {
  const auto ends = parse_pair(text, "..", 0);
  if (ends) return SeedRange{ends->first, ends->second - ends->first + 1};
  return make_error(ErrorCode::invalid_input, "seeds are A..B with 0 <= A <= B, not '{}'", text);
}

Result<Shard> parse_shard(std::string_view text) {
  const auto parts = parse_pair(text, "/", 1);
  if (parts) return Shard{parts->first - 1, parts->second};
  return make_error(ErrorCode::invalid_input, "a shard is I/N with 1 <= I <= N, not '{}'", text);
}

}  // namespace varve::sim

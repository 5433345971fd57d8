#include "engine/formats/gguf/shard_names.h"

#include <fmt/core.h>

#include <charconv>

namespace varve::gguf {

std::optional<ShardName> ShardName::parse(std::string_view path) {
  constexpr std::string_view kPattern = "-00000-of-00000.gguf";
  if (path.size() < kPattern.size()) return std::nullopt;
  ShardName name{.stem = std::string(path.substr(0, path.size() - kPattern.size()))};
  const auto number_at = [&](size_t offset) {
    const char* digits = path.data() + name.stem.size() + offset;
    int number = 0;
    std::from_chars(digits, digits + 5, number);
    return number;
  };
  name.number = number_at(1);
  name.count = number_at(10);
  if (name.number < 1 || name.number > name.count || name.path_of(name.number) != path) {
    return std::nullopt;
  }
  return name;
}

std::string ShardName::path_of(int other) const {
  return fmt::format("{}-{:05}-of-{:05}.gguf", stem, other, count);
}

}  // namespace varve::gguf

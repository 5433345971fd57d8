#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace varve::gguf {

// The name of one file of a split model: STEM-00002-of-00004.gguf.
struct ShardName {
  std::string stem;
  int number = 1;  // from 1
  int count = 1;

  static std::optional<ShardName> parse(std::string_view path);
  // The path of the same model's file with this number.
  std::string path_of(int other) const;
};

}  // namespace varve::gguf

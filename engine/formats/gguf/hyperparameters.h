#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/gguf/metadata.h"

namespace varve::arch {

// Reads an architecture's keys ("llama.block_count") and checks their ranges. It keeps the first
// error and returns harmless values after it, so that the caller checks once.
class Hyperparameters {
 public:
  Hyperparameters(const gguf::Metadata& metadata, std::string_view architecture)
      : metadata_(metadata), architecture_(architecture) {}

  bool has(std::string_view key) const { return metadata_.has(full_key(key)); }
  // From 1 to `high`.
  int32_t count(std::string_view key, int32_t high, std::optional<int32_t> fallback = {});
  // From 0 to `size` - 1.
  int32_t index(std::string_view key, int32_t size);
  // `size` values, or any number of them, from 0 to `high`.
  std::vector<int64_t> list(std::string_view key, std::optional<size_t> size, int64_t high);
  // Positive and finite.
  double number(std::string_view key, std::optional<double> fallback = {});
  bool flag(std::string_view key, bool fallback);
  std::string text(std::string_view key, std::string_view fallback);
  // "unsupported model: `problem`" unless the condition holds.
  void require(bool condition, std::string_view problem);

  const Status& status() const { return status_; }

 private:
  std::string full_key(std::string_view key) const;
  int32_t integer(std::string_view key, int32_t low, int32_t high, std::optional<int32_t> fallback);
  void fail(Error error);

  const gguf::Metadata& metadata_;
  std::string_view architecture_;
  Status status_;
};

}  // namespace varve::arch

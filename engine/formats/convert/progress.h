#pragma once

#include <cstdint>
#include <string_view>

namespace varve::convert {

// Hears how a pull is going.
class Progress {
 public:
  virtual ~Progress() = default;

  // `activity` is, say, "downloading model.gguf". Called often.
  virtual void advance(std::string_view activity, uint64_t done_bytes, uint64_t total_bytes) = 0;
  virtual void note(std::string_view line) = 0;
};

}  // namespace varve::convert

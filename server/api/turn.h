#pragma once

#include <cstdint>

namespace varve::api {

// Counts itself while it lives. Work for Runtime::offload() that may take long, or much memory,
// is limited by such a count.
class Turn {
 public:
  explicit Turn(int32_t& taken) : taken_(taken) { ++taken_; }
  ~Turn() { --taken_; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  int32_t& taken_;
};

}  // namespace varve::api

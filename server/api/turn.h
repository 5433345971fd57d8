#pragma once

#include <cstdint>

namespace varve::api {

// Counts an amount while it lives, so that others can tell whether there is room for theirs.
class Turn {
 public:
  explicit Turn(int64_t& taken, int64_t amount = 1) : taken_(taken), amount_(amount) {
    taken_ += amount_;
  }
  ~Turn() { taken_ -= amount_; }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

 private:
  int64_t& taken_;
  int64_t amount_;
};

}  // namespace varve::api

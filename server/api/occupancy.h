#pragma once

#include <cstdint>

namespace varve::api {

// Counts an amount while it lives, so that others can tell whether there is room for theirs.
class Occupancy {
 public:
  explicit Occupancy(int64_t& taken, int64_t amount = 1) : taken_(taken), amount_(amount) {
    taken_ += amount_;
  }
  ~Occupancy() { taken_ -= amount_; }
  Occupancy(const Occupancy&) = delete;
  Occupancy& operator=(const Occupancy&) = delete;

 private:
  int64_t& taken_;
  int64_t amount_;
};

}  // namespace varve::api

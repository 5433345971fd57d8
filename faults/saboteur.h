#pragma once

#include <deque>
#include <memory>

#include "engine/seam/device.h"
#include "engine/seam/runtime.h"

namespace varve::faults {

// Makes a stream stall, fail or compute NaN by submitting ordinary operations to it, such as a wait
// for a flag that is never raised. So in a drill a real GPU really stalls.
class Saboteur {
 public:
  static Result<std::unique_ptr<Saboteur>> create(Runtime& runtime, Device& device);
  Saboteur(Runtime& runtime, Device& device, std::unique_ptr<Buffer> words);
  ~Saboteur();

  // Holds up the stream's later work until `delay` after now or after its last hold ends.
  Status hold(Stream& stream, Duration delay, const Label& place);
  Status hold_for_ever(Stream& stream, const Label& place);
  Status fail(Stream& stream, const Label& place);
  Status write_nan(Stream& stream, In<float> target, const Label& place);

 private:
  Flag flag(int index) const { return {words_->region().as<uint32_t>().data + index}; }
  void release_holds();

  Runtime& runtime_;
  Device& device_;
  std::unique_ptr<Buffer> words_;
  std::unique_ptr<Monitor> monitor_;
  std::deque<Instant> releases_;
  uint32_t holds_ = 0;
  bool closing_ = false;
  std::unique_ptr<Task> releaser_;
};

}  // namespace varve::faults

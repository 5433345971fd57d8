// What the work for one request may cost. Its JSON, its pictures, the template, the tokenizer and
// its schemas all draw on one budget, which grows with the request's size and no faster, and which
// another thread can stop.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <stdexcept>

#include "engine/seam/status.h"

namespace varve {

// An Error on its way up through work in which any step can fail.
struct Failure : std::runtime_error {
  explicit Failure(const Error& error) : std::runtime_error(error.message), code(error.code) {}

  ErrorCode code;
};

template <class Work>
auto catch_failure(const Work& work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const Failure& failure) {
    return Error{failure.code, failure.what()};
  }
}

// A step is a few dozen nanoseconds: a JSON value, a node of a template, a short stretch of text.
// Bytes are counted for memory that may be many times its input. Copies of the input are not.
class Budget {
 public:
  struct Cost {
    uint64_t steps = 0;
    uint64_t bytes = 0;
  };

  // Some published templates look through all other messages for each message. This leaves room
  // for that among a thousand.
  static constexpr Cost kBase{32'000'000, 64 << 20};
  static constexpr Cost kPerInputByte{32, 8};

  explicit Budget(Cost limit) : limit_(limit) {}
  explicit Budget(size_t input_bytes = 0)
      : limit_{kBase.steps + kPerInputByte.steps * input_bytes,
               kBase.bytes + kPerInputByte.bytes * input_bytes} {}

  // For work that winds up by itself. Both are false once the budget is spent.
  bool work(uint64_t steps) {
    used_.steps += std::min(steps, limit_.steps + 1);
    return !spent();
  }
  bool keep(uint64_t bytes) {
    used_.bytes += std::min(bytes, limit_.bytes + 1);
    return work(1 + bytes / 64);
  }
  bool spent() const {
    return used_.steps > limit_.steps || used_.bytes > limit_.bytes || stopped();
  }

  // For other work. They throw the shortfall() as a Failure.
  void spend(uint64_t steps = 1) {
    if (!work(steps)) run_out();
  }
  // On text that is copied or searched, and on text that is decoded character by character.
  void spend_on_bytes(size_t bytes) { spend(1 + bytes / 64); }
  void spend_on_characters(size_t bytes) { spend(1 + bytes / 4); }

  // Why it is spent: `closed` if it was stopped, and otherwise `timed_out` or `out_of_memory`.
  Error shortfall() const;
  uint64_t steps_left() const { return limit_.steps - std::min(used_.steps, limit_.steps); }

  // Any thread may call these.
  void stop() { stopped_ = true; }
  bool stopped() const { return stopped_.load(std::memory_order_relaxed); }

  // While it lives, no more than `most` can be spent. For work that can make do with less, and
  // whose memory ends with it.
  class Share {
   public:
    Share(Budget& budget, Cost most);
    ~Share();
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

   private:
    Budget& budget_;
    Cost limit_;  // the whole budget's
    Cost used_;
  };

 private:
  friend class Reservation;

  [[noreturn]] void run_out() const;

  Cost limit_;
  Cost used_;
  std::atomic<bool> stopped_ = false;
};

// One object's memory, which is given back when the object ends. The budget must outlive it.
class Reservation {
 public:
  explicit Reservation(Budget& budget) : budget_(&budget) { grow(kHeaderBytes); }
  Reservation(Reservation&& other) noexcept
      : budget_(other.budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation&& other) noexcept {
    std::swap(budget_, other.budget_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Reservation() { budget_->used_.bytes -= bytes_; }

  // Call it before allocating. It throws a Failure.
  void grow(size_t bytes) {
    const uint64_t limit = budget_->limit_.bytes;
    if (bytes > limit || budget_->used_.bytes + bytes > limit) run_out();
    budget_->spend_on_bytes(bytes);
    budget_->used_.bytes += bytes;
    bytes_ += bytes;
  }
  Budget& budget() const { return *budget_; }

 private:
  static constexpr size_t kHeaderBytes = 96;

  [[noreturn]] void run_out() const;

  Budget* budget_;
  size_t bytes_ = 0;
};

}  // namespace varve

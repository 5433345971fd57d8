// How a rendering fails, and what it may use. A template comes with a downloaded file and its input
// with a request, so neither is trusted to be small or to end.
#pragma once

#include <atomic>
#include <stdexcept>
#include <utility>

#include "engine/runtime/status.h"

namespace varve::jinja {

// Any operation on a value can fail, so within this folder an error travels as an exception.
// catch_failure() turns it into a Result. The codes are:
//   invalid_input             jinja2 would fail too
//   unsupported               jinja2 can do this, and varve cannot
//   timed_out, out_of_memory  the Budget is used up
//   closed                    the caller has stopped the rendering
struct Failure : std::runtime_error {
  explicit Failure(const Error& error) : std::runtime_error(error.message), code(error.code) {}

  ErrorCode code;
};

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(make_error(ErrorCode::invalid_input, format, std::forward<Args>(args)...));
}

[[noreturn]] void unsupported(std::string_view what);

template <class Work>
auto catch_failure(const Work& work) -> Result<decltype(work())> {
  try {
    return work();
  } catch (const Failure& failure) {
    return Error{failure.code, failure.what()};
  }
}

// The steps and the memory of one rendering, both linear in the size of its input. A step is one
// node of the template, one item of a list, or a short stretch of text. It must outlive the values
// that were made with it.
class Budget {
 public:
  // Some published templates look through all other messages for each message. This leaves room
  // for that among several hundred.
  static constexpr size_t kBaseSteps = 16'000'000;

  // Once another thread sets `abandoned`, the rendering ends within a few thousand steps.
  explicit Budget(size_t input_bytes, const std::atomic<bool>* abandoned = nullptr);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;

  void spend(size_t steps = 1) {
    steps_ += steps;
    if (steps_ >= next_check_) check();
  }
  // For text that is copied or searched, and for text that is decoded character by character.
  void spend_on_bytes(size_t bytes) { spend(1 + bytes / 64); }
  void spend_on_characters(size_t bytes) { spend(1 + bytes / 4); }

 private:
  friend class Reservation;

  void check();

  size_t max_steps_;
  size_t max_bytes_;
  const std::atomic<bool>* abandoned_;
  size_t steps_ = 0;
  size_t next_check_ = 0;
  size_t bytes_ = 0;
};

// One value's share of the memory, which is given back when the value ends.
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
  ~Reservation() { budget_->bytes_ -= bytes_; }

  // Call it before allocating.
  void grow(size_t bytes) {
    if (bytes > budget_->max_bytes_ - budget_->bytes_) run_out();
    budget_->bytes_ += bytes;
    bytes_ += bytes;
    budget_->spend_on_bytes(bytes);
  }
  Budget& budget() const { return *budget_; }

 private:
  static constexpr size_t kHeaderBytes = 96;

  [[noreturn]] void run_out() const;

  Budget* budget_;
  size_t bytes_ = 0;
};

}  // namespace varve::jinja

#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace varve {

enum class ErrorCode {
  invalid_input,  // the user's file, flag or request is wrong
  not_found,
  unsupported,
  out_of_memory,
  disk_full,
  io,
  in_use,  // a port or file that something else holds
  timed_out,
  closed,  // the other end has gone, or the object was shut down
  cancelled,
  overloaded,
  device_failed,
  internal,
};

std::string_view to_string(ErrorCode code);

// An operating error. The message is for users: it names what was observed, in lower case.
struct Error {
  ErrorCode code = ErrorCode::internal;
  std::string message;
  // For code that must tell errors of one code apart, which never searches the message: empty, or
  // one of engine/protocol/reasons.h.
  std::string reason;

  // "context: message", with the same code and reason.
  [[nodiscard]] Error within(std::string_view context) const;
  [[nodiscard]] Error because(std::string_view why) const;
};

template <class... Args>
Error make_error(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::vformat(format, fmt::make_format_args(args...))};
}

// A broken invariant: prints where, and aborts. Never for bad input or a lack of resources.
[[noreturn]] void invariant_failed(const char* condition, const char* file, int line);

#define VARVE_CHECK(condition) \
  ((condition) ? void() : ::varve::invariant_failed(#condition, __FILE__, __LINE__))

// Success, or an Error.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Error error) : error_(std::move(error)) {}

  bool ok() const { return !error_; }
  bool is(ErrorCode code) const { return error_ && error_->code == code; }
  const Error& error() const {
    VARVE_CHECK(error_.has_value());
    return *error_;
  }

 private:
  std::optional<Error> error_;
};

// A value, or an Error.
template <class T>
class [[nodiscard]] Result {
 public:
  Result(T value) : value_(std::move(value)) {}
  Result(Error error) : status_(std::move(error)) {}
  template <class U>
    requires(std::is_convertible_v<U &&, T> && !std::is_same_v<std::remove_cvref_t<U>, T> &&
             !std::is_same_v<std::remove_cvref_t<U>, Error> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : value_(std::forward<U>(value)) {}

  bool ok() const { return status_.ok(); }
  bool is(ErrorCode code) const { return status_.is(code); }
  const Error& error() const { return status_.error(); }
  const Status& status() const { return status_; }

  T& operator*() & { return *operator->(); }
  const T& operator*() const& { return *operator->(); }
  T&& operator*() && { return std::move(*operator->()); }
  T* operator->() {
    VARVE_CHECK(value_.has_value());
    return &*value_;
  }
  const T* operator->() const {
    VARVE_CHECK(value_.has_value());
    return &*value_;
  }

 private:
  std::optional<T> value_;
  Status status_;
};

// Returns the error of a Status or Result to the caller.
#define VARVE_TRY(expression)                                        \
  do {                                                               \
    if (const auto& varve_tried = (expression); !varve_tried.ok()) { \
      return varve_tried.error();                                    \
    }                                                                \
  } while (false)

#define VARVE_JOIN_TOKENS(a, b) a##b
#define VARVE_JOIN(a, b) VARVE_JOIN_TOKENS(a, b)

// VARVE_ASSIGN(auto file, runtime.open(...)): assigns a Result's value or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration
#define VARVE_ASSIGN(target, expression)                                                           \
  auto VARVE_JOIN(varve_result, __LINE__) = (expression);                                          \
  if (!VARVE_JOIN(varve_result, __LINE__).ok()) return VARVE_JOIN(varve_result, __LINE__).error(); \
  target = *std::move(VARVE_JOIN(varve_result, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace varve

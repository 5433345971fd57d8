// How a rendering fails. A template comes with a downloaded file and its input with a request, so
// neither is trusted to be small or to end: values are made with a Budget, which outlives them.
#pragma once

#include <utility>

#include "engine/seam/budget.h"

// Any operation on a value can fail, so within this folder an error travels as a Failure. Besides
// those of the budget, the codes are:
//   invalid_input  jinja2 would fail too
//   unsupported    jinja2 can do this, and varve cannot
namespace varve::jinja {

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Failure(make_error(ErrorCode::invalid_input, format, std::forward<Args>(args)...));
}

[[noreturn]] inline void unsupported(std::string_view what) {
  throw Failure(make_error(ErrorCode::unsupported, "{} is not supported", what));
}

}  // namespace varve::jinja

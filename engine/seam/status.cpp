#include "engine/seam/status.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "engine/seam/exceptions.h"

namespace varve {
namespace {

thread_local bool invariants_throw = false;

}  // namespace

void throw_on_broken_invariants() { invariants_throw = true; }

std::string_view to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_input:
      return "invalid_input";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::disk_full:
      return "disk_full";
    case ErrorCode::io:
      return "io";
    case ErrorCode::in_use:
      return "in_use";
    case ErrorCode::timed_out:
      return "timed_out";
    case ErrorCode::closed:
      return "closed";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::overloaded:
      return "overloaded";
    case ErrorCode::device_failed:
      return "device_failed";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

Error Error::within(std::string_view context) const {
  return {code, fmt::format("{}: {}", context, message), reason};
}

Error Error::because(std::string_view why) const { return {code, message, std::string(why)}; }

void invariant_failed(const char* condition, const char* file, int line) {
  if (invariants_throw) {
    throw std::logic_error(fmt::format("broken invariant at {}:{}: {}", file, line, condition));
  }
  std::fprintf(stderr, "varve: broken invariant at %s:%d: %s\n", file, line, condition);
  std::abort();
}

}  // namespace varve

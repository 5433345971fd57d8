// Confines an exception, a failed allocation above all, to the work that it came from.
#pragma once

#include <exception>
#include <new>
#include <type_traits>

#include "engine/seam/status.h"

namespace varve {

// `work` returns a Status or nothing. A simulated kill is no std::exception, and passes through.
template <class Work>
Status catch_exceptions(const Work& work) {
  try {
    if constexpr (std::is_void_v<decltype(work())>) {
      work();
      return {};
    } else {
      return work();
    }
  } catch (const std::bad_alloc&) {
    return Error{ErrorCode::out_of_memory, "out of memory"};  // short enough to need none
  } catch (const std::exception& exception) {
    return make_error(ErrorCode::internal, "{:.300}", exception.what());
  }
}

// From now on a broken invariant on this thread throws std::logic_error, and does not abort. For
// threads whose work changes nothing that other work uses.
void throw_on_broken_invariants();

}  // namespace varve

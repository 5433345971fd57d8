#pragma once

#include <chrono>
#include <string_view>

namespace varve {

using namespace std::chrono_literals;

using Duration = std::chrono::nanoseconds;

// Has no now(): the time comes from Runtime::now(). All processes of a machine share its origin.
struct MonotonicClock {
  using duration = Duration;
};
using Instant = std::chrono::time_point<MonotonicClock, Duration>;

// Every blocking call takes one. `what` appears in stall reports, and outlives the call.
struct Wait {
  std::string_view what;
  Instant deadline;

  // Only for a loop that waits for new work.
  static Wait idle(std::string_view what) { return {what, Instant::max()}; }
};

inline double to_seconds(Duration duration) { return static_cast<double>(duration.count()) / 1e9; }
inline Duration from_seconds(double seconds) {
  return Duration(static_cast<Duration::rep>(seconds * 1e9));
}

}  // namespace varve

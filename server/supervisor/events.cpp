#include "server/supervisor/events.h"

#include <array>

namespace varve::supervisor {

std::string_view to_string(Outcome outcome) {
  constexpr std::array kNames = {"completed", "cancelled", "rejected", "failed"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string_view to_string(FailureKind kind) {
  constexpr std::array kNames = {"exit", "fatal", "stall", "crawl", "protocol", "launch", "undead"};
  return kNames.at(static_cast<size_t>(kind));
}

}  // namespace varve::supervisor

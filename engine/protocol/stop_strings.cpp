#include "engine/protocol/stop_strings.h"

#include <algorithm>
#include <utility>

namespace varve::wire {

StopStrings::StopStrings(std::vector<std::string> stops, bool may_call)
    : stops_(std::move(stops)), may_call_(may_call) {
  std::erase(stops_, "");
  // Of two that end on the same byte, the longer is cut.
  std::stable_sort(stops_.begin(), stops_.end(),
                   [](const auto& a, const auto& b) { return a.size() > b.size(); });
}

std::string StopStrings::feed(std::string_view bytes) {
  if (matched() != nullptr) return "";
  if (stops_.empty()) return std::string(bytes);
  for (const char byte : bytes) {
    held_ += byte;
    const bool was_in_call = in_call();
    markup_.feed(byte, may_call_);
    if (was_in_call && in_call()) continue;
    for (size_t i = 0; i < stops_.size(); ++i) {
      if (!held_.ends_with(stops_[i])) continue;
      matched_ = static_cast<int>(i);
      held_.resize(held_.size() - stops_[i].size());
      return flush();
    }
  }
  const auto may_start_a_stop = [&](size_t from) {
    const std::string_view tail = std::string_view(held_).substr(from);
    return std::any_of(stops_.begin(), stops_.end(),
                       [&](const std::string& stop) { return stop.starts_with(tail); });
  };
  size_t safe = 0;
  while (safe < held_.size() && !may_start_a_stop(safe)) ++safe;
  std::string released = held_.substr(0, safe);
  held_.erase(0, safe);
  return released;
}

std::string StopStrings::flush() { return std::exchange(held_, ""); }

}  // namespace varve::wire

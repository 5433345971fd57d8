#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/protocol/markup.h"

namespace varve::wire {

// Finds the first stop string in bytes that arrive in pieces. The engine uses it to end an answer
// and the server to cut its text, so the two agree however the bytes are split.
class StopStrings {
 public:
  // With `may_call`, one that ends inside a call is part of that call.
  explicit StopStrings(std::vector<std::string> stops, bool may_call = false);

  // The bytes that are now known to come before any stop string.
  std::string feed(std::string_view bytes);
  // What was held back as the possible start of one, for an answer that ends otherwise.
  std::string flush();
  // The stop string that ended first, or null.
  const std::string* matched() const { return matched_ < 0 ? nullptr : &stops_[matched_]; }

 private:
  bool in_call() const { return markup_.calls.is_open() || markup_.calls.awaits_body(); }

  std::vector<std::string> stops_;
  bool may_call_;
  MarkupWatch markup_;
  std::string held_;
  int matched_ = -1;
};

}  // namespace varve::wire

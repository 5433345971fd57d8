#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace varve::wire {

// Finds the first stop string in bytes that arrive in pieces. The engine uses it to end an answer
// and the server to cut its text, so the two agree however the bytes are split.
class StopStrings {
 public:
  explicit StopStrings(std::vector<std::string> stops);

  // The bytes that are now known to come before any stop string.
  std::string feed(std::string_view bytes);
  // What was held back as the possible start of one, for an answer that ends otherwise.
  std::string flush();
  // The stop string that ended first, or null.
  const std::string* matched() const { return matched_ < 0 ? nullptr : &stops_[matched_]; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  int matched_ = -1;
};

}  // namespace varve::wire

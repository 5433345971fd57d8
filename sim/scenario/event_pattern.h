// How scenarios, probes and checkers name lines of the log: "engine_failed exit_code=1 layer" is
// that event, with that value of one field and any value of another.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/seam/log.h"

namespace varve::sim {

class EventPattern {
 public:
  // An event or a field that the table of events lacks is an error: it would never match.
  static Result<EventPattern> parse(std::string_view text);

  bool matches(std::string_view event, const LogFields& fields) const;

 private:
  struct Condition {
    std::string key;
    std::optional<std::string> value;
  };

  std::string event_;
  std::vector<Condition> conditions_;
};

}  // namespace varve::sim

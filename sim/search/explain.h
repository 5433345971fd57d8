// Why a run has its incident: what it needs, from when it was certain, and who waited for what.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/search/search.h"

namespace varve::sim {

struct Ingredient {
  std::string name;  // "the fault stream-stall", "client 2", "--parallel 4"
  bool is_needed = false;
};

struct Explanation {
  Violation finding;  // what is explained
  std::vector<Ingredient> ingredients;
  Scenario needed;  // with those alone
  // From this moment on, every other seed that was tried led to it too.
  Duration certain_from{};
  int64_t branches = 0;            // how many seeds those were
  std::vector<std::string> waits;  // from the clients down to the devices
};

// `search` says what counts as failing. Nothing if the trial does not fail.
Result<std::optional<Explanation>> explain(Search& search, const Trial& trial);

std::string to_text(const Explanation& explanation);
std::string to_json(const Explanation& explanation);

}  // namespace varve::sim

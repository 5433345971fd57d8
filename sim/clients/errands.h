// The routes that give no answers, as dashboards, editors and operators call them.
#pragma once

#include <optional>
#include <string>

#include "sim/clients/line.h"

namespace varve::sim {

struct ErrandOrder {
  Errand errand;
  const Client& client;
  std::string name;
  // Of the turn that follows: its message, and all of it as HTTP.
  std::string question;
  std::string request;
};

// Only a call that goes wrong becomes an Attempt in the history, which the checkers then judge as
// they do any other. Returns the length of the turn's prompt, if the server has counted it.
std::optional<int64_t> run_errand(const Outside& outside, const ErrandOrder& order);

}  // namespace varve::sim

// What a run measured: counts of requests, times and memory.
#pragma once

#include <cstdint>

#include "sim/checkers/history.h"

namespace varve::sim {

// Of the scenario's own requests: the one that follows the faults is left out.
struct Figures {
  int64_t accepted = 0;
  int64_t completed = 0;
  int64_t failed = 0;  // with an error, or with their server
  int64_t cancelled = 0;
  int64_t rejected = 0;  // never accepted
  int64_t engine_restarts = 0;
  int64_t prompt_tokens = 0;  // these three of completed requests
  int64_t reused_tokens = 0;
  int64_t answer_tokens = 0;
  Duration longest_pause{};     // between two tokens of an answer
  Duration longest_recovery{};  // from an engine's failure to the next token
  Usage usage;
  // Those of kFigureKinds that could be measured: a run with no answer has no first token.
  NamedFigures named;
  // A few of them for each of the scenario's `clients`, if it has several and not many.
  std::vector<NamedFigures> by_client;
};

Figures figures_of(const History& history);

// A sentence for each service level that the figures miss.
std::vector<std::string> missed_service_levels(NamedFigures levels, const NamedFigures& figures);

}  // namespace varve::sim

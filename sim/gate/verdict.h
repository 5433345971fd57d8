// Judges a gate's results, by themselves and against a baseline.
#pragma once

#include <optional>

#include "sim/gate/results.h"

namespace varve::sim::gate {

struct Comparison {
  std::string name;
  double value = 0;
  std::optional<double> baseline;
  double loss = 0;  // as a share of the baseline; a gain is negative
  bool is_judged = false;
  bool fails = false;
};

struct Verdict {
  std::string plan;
  std::map<std::string, uint64_t> runs;
  std::vector<Case> cases;  // by part and name
  std::vector<Comparison> figures;
  std::vector<std::string> notes;  // on what was not judged

  int64_t failures() const;
};

// Of a shard's runs, each by itself.
Verdict judge_runs(const Results& results);
// Also of what only all shards together show. A missing shard fails.
Verdict judge_all(const Results& results, const Baseline& baseline);

// By the end of a name such as "chat.json: with a crash: tok_s". Null if it is none.
const FigureKind* kind_of_figure(std::string_view name);

Baseline baseline_of(const Results& results);

}  // namespace varve::sim::gate

// The release gate: stored scenarios, sweeps that put a fault at each place in turn, and random
// seeds. Start with Plan, which lists those runs. Every shard makes the same plan and runs its
// share of it. The shards' Results (results.h) are merged, and verdict.h compares them with a
// baseline.
#pragma once

#include <string>
#include <vector>

#include "sim/search/search.h"

namespace varve::sim::gate {

enum class Part { scenario, figures, recovery, sweep, seed, repeat };

std::string_view to_string(Part part);

struct NamedScenario {
  std::string name;
  Scenario scenario;
  bool gives_figures = false;
  bool gives_probes = true;
};

struct PlanRequest {
  std::string commit;
  uint64_t seeds = 0;
  bool built_in = true;            // the stored scenarios and the sweeps
  std::vector<NamedScenario> own;  // the user's
};

struct PlannedRun {
  Part part = Part::seed;
  std::string name;  // of the scenario or the seed; a repeat has that of its first run
  Trial trial;
  bool is_repeated = false;
  // Only of runs that are the same for every commit and any number of seeds.
  bool gives_probes = false;
};

class Plan {
 public:
  // Makes one short run, to count the occasions for the sweeps.
  static Result<Plan> make(const PlanRequest& request, Search& search);

  uint64_t size() const { return listed_.size() + seeds_ + sweeps_.size() + repeats(); }
  PlannedRun at(uint64_t index) const;
  // The same for the shards of one gate, and for no others.
  const std::string& identity() const { return identity_; }

 private:
  void add_scenario(const NamedScenario& named);
  Status add_built_in(Search& search);
  Status add_sweeps(Search& search);
  uint64_t repeats() const;

  std::vector<PlannedRun> listed_;
  std::vector<PlannedRun> sweeps_;
  uint64_t first_seed_ = 0;
  uint64_t seeds_ = 0;
  std::string identity_;
};

}  // namespace varve::sim::gate

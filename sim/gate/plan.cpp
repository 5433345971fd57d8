#include "sim/gate/plan.h"

#include <algorithm>

#include "engine/seam/random.h"
#include "sim/scenario/stored.h"

namespace varve::sim::gate {
namespace {

constexpr uint64_t kSeedsForEachRepeat = 10;
constexpr uint64_t kFigureSeeds = 2;
// In exact mode work is late by chance, and one recovery varies by more than the gate allows.
constexpr uint64_t kExactRecoverySeeds = 12;
constexpr std::string_view kSweptScenario = "faults/scenarios/one-short-answer";
constexpr std::array kSweptKinds = {faults::Kind::engine_crash, faults::Kind::vram_allocation_fails,
                                    faults::Kind::pinned_allocation_fails,
                                    faults::Kind::ram_allocation_fails};

Trial with_crash_in_an_answer(Scenario scenario, uint64_t seed) {
  scenario.faults = {{.kind = faults::Kind::engine_crash, .trigger = {.stage = "decode"}}};
  // Answers of one token have no step to crash in, and then there is no figure.
  scenario.expect = {.within = scenario.expect.within, .faults_fire = false};
  return {std::move(scenario), seed};
}

}  // namespace

std::string_view to_string(Part part) {
  constexpr std::array kNames = {"scenario", "figures", "recovery", "sweep", "seed", "repeat"};
  return kNames.at(static_cast<size_t>(part));
}

Result<Plan> Plan::make(const PlanRequest& request, Search& search) {
  constexpr uint64_t kFirstSeeds = 1'000'000'000'000;
  Plan plan;
  plan.first_seed_ = 1 + Random(0).derive(request.commit).below(kFirstSeeds);
  plan.seeds_ = request.seeds;
  if (request.built_in) VARVE_TRY(plan.add_built_in(search));
  for (const NamedScenario& own : request.own) plan.add_scenario(own);

  Random contents(plan.first_seed_);
  for (const std::vector<PlannedRun>* jobs : {&plan.listed_, &plan.sweeps_}) {
    for (const PlannedRun& job : *jobs) contents = contents.derive(to_json(job.trial.scenario));
  }
  plan.identity_ = fmt::format("commit {}, {} seeds, plan {:016x}", request.commit, request.seeds,
                               contents.next());
  return plan;
}

Status Plan::add_built_in(Search& search) {
  for (const std::string& name : stored_scenario_names()) {
    VARVE_ASSIGN(Scenario scenario, find_stored_scenario(name));
    add_scenario({name, std::move(scenario), name.starts_with("corpora/")});
  }
  return add_sweeps(search);
}

void Plan::add_scenario(const NamedScenario& named) {
  const auto add = [&](Part part, Trial trial) {
    // Figures are held to a baseline within 2%, which needs a steady machine.
    trial.scenario.timing.jitter = trial.scenario.timing.jitter.value_or(0);
    listed_.push_back({.part = part,
                       .name = named.name,
                       .trial = std::move(trial),
                       .gives_probes = named.gives_probes});
  };
  if (!named.gives_figures) return add(Part::scenario, {named.scenario, 1});
  for (uint64_t seed = 1; seed <= kFigureSeeds; ++seed) add(Part::figures, {named.scenario, seed});
  const bool is_exact = named.scenario.model.size == ModelSize::tiny;
  for (uint64_t seed = 1; seed <= (is_exact ? kExactRecoverySeeds : 1); ++seed) {
    add(Part::recovery, with_crash_in_an_answer(named.scenario, seed));
  }
}

// A sweep takes no more occasions than there are seeds, evenly spread, and others for each commit.
Status Plan::add_sweeps(Search& search) {
  VARVE_ASSIGN(const Scenario scenario, find_stored_scenario(kSweptScenario));
  const Trial plain{scenario, 1};
  VARVE_ASSIGN(const Report report, search.run_one(plain));
  for (const faults::Kind kind : kSweptKinds) {
    const auto occasions = static_cast<uint64_t>(report.occasions[static_cast<size_t>(kind)]);
    const uint64_t count = std::min(occasions, seeds_);
    for (uint64_t i = 0; i < count; ++i) {
      const uint64_t occasion = (i * occasions / count + first_seed_) % occasions;
      sweeps_.push_back({Part::sweep, fmt::format("{} {}", faults::info(kind).name, occasion),
                         with_fault_at(plain, kind, static_cast<int64_t>(occasion))});
    }
  }
  return {};
}

uint64_t Plan::repeats() const { return (seeds_ + kSeedsForEachRepeat - 1) / kSeedsForEachRepeat; }

// What finds most bugs comes first. Repeats come last, so that other runs have gone through their
// worker before them.
PlannedRun Plan::at(uint64_t index) const {
  if (index < listed_.size()) return listed_[index];
  index -= listed_.size();
  if (index >= seeds_ && index < seeds_ + sweeps_.size()) return sweeps_[index - seeds_];
  const bool is_repeat = index >= seeds_;
  if (is_repeat) index = (index - seeds_ - sweeps_.size()) * kSeedsForEachRepeat;
  const uint64_t seed = first_seed_ + index;
  return {is_repeat ? Part::repeat : Part::seed,
          std::to_string(seed),
          {draw_scenario(seed), seed},
          index % kSeedsForEachRepeat == 0};
}

}  // namespace varve::sim::gate

#include "sim/scenario/scenario.h"

#include <algorithm>

namespace varve::sim {

Result<Profile> profile_of(const Scenario& scenario) {
  Profile profile = scenario.own_profile.value_or(Profile());
  if (!scenario.own_profile) {
    VARVE_ASSIGN(profile, find_profile(scenario.profile));
  }
  profile.disk_gb_s /= scenario.timing.disk;
  if (scenario.memory.ram_mib > 0) {
    profile.ram_mib = scenario.memory.ram_mib;
    profile.other_ram_mib = 0;
  }
  if (scenario.memory.gpus > 0 && !profile.gpus.empty()) {
    profile.gpus = std::vector(scenario.memory.gpus, profile.gpus.front());
  }
  for (GpuProfile& gpu : profile.gpus) {
    if (scenario.memory.vram_mib == 0) break;
    gpu.vram_mib = std::max<uint64_t>(scenario.memory.vram_mib, gpu.context_mib);
    gpu.other_vram_mib = 0;
  }
  return profile;
}

Variation variation_of(const Scenario& scenario, const Profile& profile, uint64_t seed) {
  if (scenario.timing.jitter || scenario.model.size != ModelSize::full || seed == 1) {
    return {scenario.timing.jitter.value_or(0), scenario.neighbours.value_or(Neighbours())};
  }
  const uint64_t desktop_vram_mib = profile.gpus.empty() ? 0 : profile.gpus.front().other_vram_mib;
  const Neighbours usual{.ram_mib = static_cast<int64_t>(profile.other_ram_mib / 2),
                         .vram_mib = static_cast<int64_t>(desktop_vram_mib / 2),
                         .cpu = 0.15};
  return {0.05, scenario.neighbours.value_or(usual)};
}

Result<Options> options_of(const Scenario& scenario) {
  Options options;
  for (const Setting& setting : scenario.options) {
    VARVE_TRY(varve::set_option(options, setting.key, setting.value));
  }
  if (!options.engine.model.empty()) {
    return Error{ErrorCode::invalid_input, "a scenario's model is not an option: see its 'model'"};
  }
  return options;
}

Status set_option(Scenario& scenario, std::string_view assignment) {
  Options scratch;
  VARVE_TRY(varve::set_option(scratch, assignment));
  const size_t equals = assignment.find('=');
  const std::string key(assignment.substr(0, equals));
  std::erase_if(scenario.options, [&](const Setting& setting) { return setting.key == key; });
  scenario.options.push_back({key, std::string(assignment.substr(equals + 1))});
  return options_of(scenario).status();
}

Scenario without_faults(Scenario scenario) {
  if (scenario.faults.empty()) return scenario;
  scenario.faults.clear();
  const Expectations before = scenario.expect;
  scenario.expect = {.within = before.within,
                     .service_levels = before.service_levels,
                     .service_levels_with_faults = before.service_levels_with_faults};
  return scenario;
}

Scenario with_faults(Scenario scenario, std::vector<faults::Fault> faults) {
  scenario.faults = std::move(faults);
  const Expectations before = scenario.expect;
  scenario.expect = {.within = before.within,
                     .faults_fire = false,
                     .service_levels = before.service_levels_with_faults};
  return scenario;
}

}  // namespace varve::sim

#include "sim/scenario/scenario.h"

namespace varve::sim {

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

}  // namespace varve::sim

#include "sim/scenario/stored.h"

#include "engine/protocol/values.h"

namespace varve::sim {
namespace {

struct Stored {
  std::string_view name;
  std::string_view json;
};

constexpr Stored kStored[] = {
#include "scenario_texts.inc"
};

}  // namespace

std::vector<std::string> stored_scenario_names() {
  std::vector<std::string> names;
  for (const Stored& stored : kStored) names.emplace_back(stored.name);
  return names;
}

Result<Scenario> find_stored_scenario(std::string_view name) {
  if (name.ends_with(".json")) name = name.substr(0, name.rfind('.'));
  for (const Stored& stored : kStored) {
    if (stored.name == name) return parse_scenario(stored.json);
  }
  return make_error(ErrorCode::invalid_input, "varve holds no scenario {}{}", name,
                    suggestion(name, stored_scenario_names()));
}

}  // namespace varve::sim

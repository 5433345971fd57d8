#include "sim/search/settings.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "engine/protocol/values.h"

namespace varve::sim {
namespace {

constexpr auto kIgnoredOptions = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"port", "simulated clients use the usual port"},
    {"api-key", "the server gets the keys of the scenario's clients"},
    {"cpu-isa", "a simulated processor has its profile's speed"},
});

// The objects in which the last part of the path lies.
Result<std::vector<nlohmann::ordered_json*>> holders_of(nlohmann::ordered_json& scenario,
                                                        std::string_view path) {
  std::vector<nlohmann::ordered_json*> holders;
  if (std::ranges::count(faults::catalogue(), path, &faults::KindInfo::name) > 0) {
    for (auto& fault : scenario["faults"]) {
      if (fault["kind"] == std::string(path)) holders.push_back(&fault);
    }
    if (!holders.empty()) return holders;
    return make_error(ErrorCode::invalid_input, "the scenario has no fault {}", path);
  }
  nlohmann::ordered_json* holder = &scenario;
  while (!path.empty()) {
    const std::string part(path.substr(0, path.find('.')));
    path.remove_prefix(std::min(part.size() + 1, path.size()));
    const Result<int64_t> index = parse_integer(part);
    if (holder->is_array() && index.ok() && *index >= 0 && *index < std::ssize(*holder)) {
      holder = &(*holder)[static_cast<size_t>(*index)];
    } else if (!index.ok() && (holder->is_object() || holder->is_null())) {
      holder = &(*holder)[part];
    } else {
      return make_error(ErrorCode::invalid_input, "the scenario has no '{}' there", part);
    }
  }
  if (holder->is_object() || holder->is_null()) return std::vector{holder};
  return Error{ErrorCode::invalid_input, "that has no fields; a list's items count from 0"};
}

Status set_field(Scenario& scenario, std::string key, std::string_view text) {
  constexpr size_t kLongestKey = 200;
  if (key.size() > kLongestKey) return Error{ErrorCode::invalid_input, "the key is too long"};
  // "faults[0].mib", as errors name it, is "faults.0.mib".
  std::ranges::replace(key, '[', '.');
  std::erase(key, ']');
  auto value = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!value.is_number() && !value.is_boolean()) value = text;
  auto json = nlohmann::ordered_json::parse(to_json(scenario));
  const size_t dot = key.rfind('.');
  VARVE_ASSIGN(const auto holders,
               holders_of(json, key.substr(0, dot == std::string::npos ? 0 : dot)));
  for (nlohmann::ordered_json* holder : holders) (*holder)[key.substr(dot + 1)] = value;
  VARVE_ASSIGN(Scenario changed,
               parse_scenario(json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
  // JSON does not hold what was read from a model's file.
  if (!key.starts_with("model.")) changed.model = scenario.model;
  scenario = std::move(changed);
  return {};
}

}  // namespace

bool names_an_option(std::string_view assignment) {
  const size_t equals = assignment.find('=');
  return equals == std::string_view::npos ||
         (assignment.find('.') > equals && !assignment.starts_with("profile="));
}

Status check_obeyed(const Scenario& scenario, std::string_view option) {
  std::string key(option.substr(0, option.find('=')));
  const std::string_view value = option.substr(option.find('=') + 1);
  std::ranges::replace(key, '_', '-');
  const auto refuse = [&](std::string_view reason) {
    return make_error(ErrorCode::invalid_input, "a simulation cannot obey {}={}: {}", key, value,
                      reason);
  };
  for (const auto& [name, reason] : kIgnoredOptions) {
    if (key == name) return refuse(reason);
  }
  const bool is_synthetic = scenario.model.file.empty();
  if (key == "mmproj" && is_synthetic)
    return refuse("the picture encoder comes with model.vision=true");
  if (key == "mtp" && is_synthetic && value != "auto" && value != "off" &&
      (value != "on" || !scenario.model.mtp)) {
    return refuse("the MTP layer comes with model.mtp=true");
  }
  if (key != "device" || value == "auto" || value == "cpu") return {};
  VARVE_ASSIGN(const Profile profile, profile_of(scenario));
  const DeviceKind kind = profile.gpus.empty() ? DeviceKind::cpu : profile.gpus.front().kind;
  if (value == (kind == DeviceKind::cuda ? "cuda" : kind == DeviceKind::hip ? "hip" : "cpu"))
    return {};
  return refuse(fmt::format("its machine is the profile {}; choose another with profile=NAME",
                            scenario.profile));
}

Status apply_setting(Scenario& scenario, std::string_view assignment) {
  const size_t equals = assignment.find('=');
  const std::string key(assignment.substr(0, equals));
  const std::string_view value = assignment.substr(equals + 1);
  if (key.starts_with("options.")) {
    return Error{ErrorCode::invalid_input, "an option's key is its name alone"};
  }
  if (names_an_option(assignment)) {
    VARVE_TRY(set_option(scenario, assignment));
    return check_obeyed(scenario, assignment);
  }
  const Status set = set_field(scenario, key, value);
  return set.ok() ? set : set.error().within(std::string(assignment));
}

}  // namespace varve::sim

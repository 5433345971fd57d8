#include "bench/doctor/planner_command.h"

#include <nlohmann/json.hpp>

#include "bench/doctor/plan.h"
#include "engine/device/real/real_devices.h"
#include "engine/runtime/real/real_runtime.h"
#include "sim/live/stand_in.h"

namespace varve {
namespace {

using bench::FoundDevice;
using nlohmann::json;

constexpr Duration kSurveyLimit = 60s;

Status report_gpus(Runtime& runtime) {
  VARVE_ASSIGN(const ParentLink parent, runtime.take_parent_link());
  VARVE_ASSIGN(const bench::Survey survey, bench::survey_devices(*make_real_devices()));
  if (survey.gpus.empty() && !survey.broken_gpus.empty()) return survey.broken_gpus.front();
  json gpus = json::array();
  for (const FoundDevice& gpu : survey.gpus) {
    gpus.push_back({{"kind", gpu.request.kind},
                    {"index", gpu.request.index},
                    {"name", gpu.info.name},
                    {"shared", gpu.info.shared_bytes},
                    {"total", gpu.memory.total_bytes},
                    {"available", gpu.memory.available_bytes}});
  }
  return write_all(*parent.link, bytes_of(gpus.dump()), runtime.within(kSurveyLimit, "the parent"));
}

Result<std::vector<FoundDevice>> ask_for_gpus(Runtime& runtime) {
  VARVE_ASSIGN(const auto child, runtime.start_child({.arguments = {"survey"}}));
  const Wait wait = runtime.within(kSurveyLimit, "the GPUs' driver");
  std::string text;
  for (std::string piece(4096, '\0');;) {
    const auto count = child->link().read_some(std::as_writable_bytes(std::span(piece)), wait);
    if (count.is(ErrorCode::closed)) break;
    VARVE_TRY(count);
    text.append(piece, 0, *count);
  }
  const json listed = json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!listed.is_array()) return Error{ErrorCode::device_failed, "no GPU could be opened"};
  std::vector<FoundDevice> gpus;
  for (const json& gpu : listed) {
    gpus.push_back({{gpu["kind"], gpu["index"]},
                    {.name = gpu["name"], .shared_bytes = gpu["shared"]},
                    {gpu["total"], gpu["available"]}});
  }
  return gpus;
}

Result<hub::Planner> simulated_planner(Runtime& real, const std::string& profile_name) {
  VARVE_ASSIGN(sim::Profile profile, sim::load_profile(real.files(), profile_name));
  Result<hub::Planner> planner = hub::Planner();
  sim::StandIn(real, std::move(profile)).run([&](Runtime& runtime, DeviceProvider& devices) {
    const Result<bench::Survey> survey = bench::survey_devices(devices);
    if (survey.ok()) {
      planner = bench::planner_for(survey->gpus.empty() ? std::vector{survey->cpu} : survey->gpus,
                                   runtime.read_memory());
    } else {
      planner = survey.error();
    }
    return kExitOk;
  });
  return planner;
}

}  // namespace

Result<hub::Planner> make_planner(Runtime& runtime, const std::string& device) {
  if (const auto profile = sim::profile_named_by(device))
    return simulated_planner(runtime, *profile);
  if (device != "cpu") {
    const Result<std::vector<FoundDevice>> gpus = ask_for_gpus(runtime);
    if (gpus.ok() && !gpus->empty()) return bench::planner_for(*gpus, runtime.read_memory());
    if (device != "auto") {
      return make_error(ErrorCode::not_found,
                        "--device {}: there is no such GPU to use; 'varve doctor' says why",
                        device);
    }
    if (!gpus.ok()) {
      runtime.log(LogLevel::warning, "checking the model for the CPU: " + gpus.error().message);
    }
  }
  VARVE_ASSIGN(const FoundDevice cpu, bench::look_at(*make_real_devices(), {DeviceKind::cpu}));
  return bench::planner_for({cpu}, runtime.read_memory());
}

int survey_command(const Arguments& /*arguments*/) {
  const Status reported = report_gpus(*make_thread_runtime());
  return reported.ok() ? kExitOk : report_failure(reported.error());
}

}  // namespace varve

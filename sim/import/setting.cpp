#include "sim/import/setting.h"

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/predicate.hpp>
#include <cctype>
#include <cmath>

#include "server/config/settings.h"
#include "sim/profiles/profiles.h"

namespace varve::importer {
namespace {

constexpr int64_t kFlashNextContext = 262144;
constexpr int64_t kLongestContext = 4 * kFlashNextContext;
constexpr int64_t kLeastContext = 8192;
constexpr std::string_view kUsualProfile = "rtx-5070";

// Only the engine's numbers and choices: paths, keys and addresses mean nothing in a simulation,
// and should not travel with a scenario.
bool belongs_in_scenario(std::string_view name) {
  EngineOptions options;
  const std::vector<Option> table = option_table(options);
  const auto option = std::ranges::find(table, name, &Option::name);
  return option != table.end() && name != "device" && name != "gpu" && name != "vision" &&
         !std::holds_alternative<Option::Text>(option->target) &&
         !std::holds_alternative<Option::List>(option->target);
}

bool apply_flag(const std::vector<std::string>& words, sim::Scenario& scenario) {
  config::Settings scratch;
  const auto normal = config::normalize_flags(words, scratch);
  if (!normal.ok() || normal->empty() || normal->front().find('=') == std::string::npos)
    return false;
  const std::string assignment = normal->front().substr(2);
  return belongs_in_scenario(assignment.substr(0, assignment.find('='))) &&
         sim::set_option(scenario, assignment).ok();
}

void apply_flags(Evidence& evidence, sim::Scenario& scenario) {
  const std::vector<std::string>& words = evidence.setup.flags;
  std::string left_out;
  for (auto flag = words.begin(); flag != words.end();) {
    const auto next = std::find_if(flag + 1, words.end(),
                                   [](const auto& word) { return word.starts_with("--"); });
    if (*flag == "--mtp") {
      scenario.model.mtp = next == flag + 1 || (flag[1] != "off" && flag[1] != "none");
    } else if (!apply_flag({flag, next}, scenario) &&
               // What follows a switch in a sentence is no value.
               !(next - flag == 2 && std::isalpha(flag[1].front() & 127) != 0 &&
                 apply_flag({*flag}, scenario)))
      left_out += " " + *flag;
    flag = next;
  }
  if (!left_out.empty()) evidence.note("these flags have no part in the scenario:" + left_out);
}

// Enough for every request that was not rejected.
int64_t context_needed(const Evidence& evidence) {
  int64_t needed = 0;
  for (const Entry& entry : evidence.entries) {
    if (entry.failure) needed = std::max(needed, entry.failure->position.value_or(0));
    if (!entry.request || entry.request->outcome == Outcome::rejected) continue;
    const Request& request = *entry.request;
    const int64_t prompt = request.prompt_tokens.value_or(request.about_prompt_tokens.value_or(0));
    needed =
        std::max(needed, prompt + request.generated.value_or(request.about_generated.value_or(0)));
  }
  return needed;
}

// Beyond its trained length the model needs its positions stretched.
void complete_context(Evidence& evidence, sim::Scenario& scenario) {
  const EngineOptions options = sim::options_of(scenario)->engine;
  const auto assume = [&](std::string_view key, const auto& value) {
    if (!sim::set_option(scenario, fmt::format("{}={}", key, value)).ok()) return;
    evidence.note(fmt::format("assumed: --{} {}", key, value));
  };
  const int64_t needed = std::min(context_needed(evidence), kLongestContext);
  const double stretched = kFlashNextContext * std::max(options.rope_scale, 1.0);
  int64_t context = options.max_context;
  if (context < needed || context == 0 || context > kLongestContext) {
    const auto roomy = static_cast<int64_t>(std::bit_ceil<uint64_t>(needed + kLeastContext));
    const auto allowed = static_cast<int64_t>(std::min<double>(stretched, kLongestContext));
    context = std::min(roomy, needed <= allowed ? allowed : kLongestContext);
    assume("max-context", context);
  }
  if (static_cast<double>(context) <= stretched) return;
  assume("rope-scaling", "yarn");
  assume("rope-scale", std::ceil(10.0 * static_cast<double>(context) / kFlashNextContext) / 10);
}

// A report states what is installed, of which the system and the desktop hold a part.
void apply_memory(const Setup& setup, const Profile& profile, sim::Scenario& scenario) {
  const auto usable_mib = [](Count gb, uint64_t others_mib) -> int64_t {
    const int64_t mib = std::min<int64_t>(gb.value_or(0), 1 << 14) * 1024;
    return mib - std::min(static_cast<int64_t>(others_mib), mib / 10);
  };
  scenario.memory.ram_mib = usable_mib(setup.ram_gb, profile.other_ram_mib);
  scenario.memory.vram_mib = usable_mib(setup.vram_gb, profile.gpus.front().other_vram_mib);
  if (setup.gpus > std::ssize(profile.gpus)) scenario.memory.gpus = *setup.gpus;
}

void complete_options(Evidence& evidence, sim::Scenario& scenario) {
  complete_context(evidence, scenario);
  const EngineOptions options = sim::options_of(scenario)->engine;
  // The profile may have fewer GPUs than the reported machine.
  if (!options.layer_split.empty() && options.layer_split != "auto" &&
      options.layer_split != "off") {
    VARVE_CHECK(sim::set_option(scenario, "layer-split=auto").ok());
    evidence.note("assumed: --layer-split auto");
  }
  if (options.prefill == 0 && evidence.setup.chunk_tokens) {
    (void)sim::set_option(scenario, fmt::format("prefill={}", *evidence.setup.chunk_tokens));
  }
}

double distance(const Setup& setup, const Profile& profile) {
  const GpuProfile& gpu = profile.gpus.front();
  const auto apart = [](Count gb, uint64_t mib) {
    return gb > 0 ? std::abs(std::log2(*gb * 1024.0 / mib)) : 0;
  };
  const bool is_amd = boost::icontains(setup.gpu, "RX") || boost::icontains(setup.gpu, "Radeon");
  const bool same_card = !setup.gpu.empty() && (boost::icontains(setup.gpu, gpu.name) ||
                                                boost::icontains(gpu.name, setup.gpu));
  const bool other_system =
      !setup.system.empty() && (setup.system == "windows") != (profile.system == System::windows);
  return (same_card ? 0 : 20) + 4 * apart(setup.vram_gb, gpu.vram_mib) +
         apart(setup.ram_gb, profile.ram_mib) + (is_amd != (gpu.kind == DeviceKind::hip) ? 2 : 0) +
         (other_system ? 1 : 0) + (profile.name == kUsualProfile ? 0 : 0.1);
}

}  // namespace

Profile nearest_profile(const Setup& setup) {
  std::vector<Profile> profiles;
  for (const std::string& name : sim::profile_names()) {
    Profile profile = *sim::find_profile(name);
    if (!profile.gpus.empty() && !name.starts_with("small")) profiles.push_back(std::move(profile));
  }
  return *std::ranges::min_element(
      profiles, {}, [&](const Profile& profile) { return distance(setup, profile); });
}

sim::Scenario choose_setting(Evidence& evidence) {
  const Profile nearest = nearest_profile(evidence.setup);
  evidence.note(fmt::format("assumed: the profile {} ({}, {} MiB of RAM), which is the nearest",
                            nearest.name, nearest.gpus.front().name, nearest.ram_mib));
  sim::Scenario scenario{.profile = nearest.name};
  scenario.model = {arch::Architecture::qwen4exp, sim::ModelSize::full, evidence.setup.pack};
  if (scenario.model.pack.empty()) evidence.note("assumed: Qwen3.8-Flash-Next in its Q2_0 pack");
  scenario.model.mtp = evidence.setup.has_mtp;
  apply_memory(evidence.setup, nearest, scenario);
  apply_flags(evidence, scenario);
  complete_options(evidence, scenario);
  return scenario;
}

}  // namespace varve::importer

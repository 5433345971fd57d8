#include "server/config/strata.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include "engine/protocol/values.h"

namespace varve::config {
namespace {

using enum StrataSetting::Treatment;

constexpr auto kSettings = std::to_array<StrataSetting>({
    {"native", renamed, "model"},
    {"batch slots", renamed, "parallel"},
    {"backend", renamed, "device"},
    {"trusted-origins", renamed, "cors-origins"},
    {"pack", pack, "varve reads the GGUF files themselves"},
    {"ple-gguf tokenizer", ignored, "varve reads the GGUF files themselves"},
    {"serve exe env", ignored, "varve is its own engine, and has no environment switches"},
    {"log api-monitor", ignored, "varve logs to standard error, and its monitor is always on"},
    {"engine-silence-s", ignored, "varve watches the engine's progress (--watchdog-s)"},
    {"expert-profile-save adapt-every adapt-swaps adapt-decay "
     "adapt-min-gain adapt-async pcie-mode mmap-experts resident-experts "
     "resident-budget-gib ple-io ple-row-cache ple-inflight vram-elastic min-free-vram-mib",
     ignored, "varve places the weights by itself"},
    {"pool-cores pool-affinity pool-tasks host-core short-read batch-mtp batch-groups", ignored,
     "varve schedules its work by itself"},
    {"mtp-window lookup-max-t lookup-chain draft draft-model draft-conf", ignored,
     "it tunes Strata's drafts, which change speed and not answers"},
    {"kv-grow", ignored, "varve allocates its pool of keys and values at the start"},
    {"prompt-cache prompt-cache-every prompt-cache-root "
     "conversation-cache-min-free-mib "
     "conversation-cache-park-gain",
     ignored, "varve chooses by itself which conversations to keep"},
    {"vram-reserve-later-mib", ignored, "--vram-reserve-mib applies to every GPU"},
    {"reasoning-loop-recovery effort-position anthropic-thinking "
     "fit-max-tokens tool-call-recovery tool-markup-retry undeclared-tool-calls",
     ignored, "varve has one way of shaping replies"},
    {"memory-limit-mib ram-keep-gib", ignored,
     "varve has no cap of its own on RAM; it keeps within the limit of its cgroup"},
    {"before-load", ignored, "varve runs no commands"},
    {"control-vector* cvec-* lora*", refused, "varve applies no control vectors or adapters"},
    {"rope-freq-* yarn-*", refused, "varve takes only --rope-scaling and --rope-scale"},
    {"embd-gguf no-ple", refused, "varve runs all the weights of one model, and no others"},
    {"mcp mcp-servers mcp-config", refused_unless_off, "varve gives the model no tools of its own"},
});

// Values that Strata's server takes for keys of its file, and what varve calls them.
struct Synonyms {
  std::string_view names;
  std::string_view values;
  std::string_view ours;
};

constexpr auto kSynonyms = std::to_array<Synonyms>({
    {"reasoning-effort", "off minimal disabled false", "none"},
    {"reasoning-effort", "max maximum", "xhigh"},
    {"parallel", "0 false", "1"},
    {"idle-unload-s reasoning-budget-tokens repeat-stop-tokens", "false", "0"},
    {"api-key slot-save-path", "false", ""},
});

bool is_among(std::string_view name, std::string_view names) {
  std::vector<std::string> patterns;
  boost::split(patterns, names, boost::is_any_of(" "));
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

bool is_off(std::string_view value) {
  const Result<bool> on = parse_switch(value);
  return (on.ok() && !*on) || value == "none" || value == "{}";
}

}  // namespace

std::string option_name(std::string_view key_or_flag) {
  if (key_or_flag.starts_with("--")) key_or_flag = key_or_flag.substr(2, key_or_flag.find('=') - 2);
  std::string name(key_or_flag);
  std::ranges::replace(name, '_', '-');
  return name;
}

const StrataSetting* find_strata_setting(std::string_view name) {
  const auto found = std::ranges::find_if(
      kSettings, [&](const StrataSetting& setting) { return is_among(name, setting.names); });
  return found == kSettings.end() ? nullptr : &*found;
}

std::optional<std::string> translate(const StrataSetting& setting, const std::string& shown,
                                     std::string_view value, Settings& settings) {
  if (setting.treatment == renamed) {
    // Strata's --batch 0 is one request at a time.
    return fmt::format("{}={}", setting.text,
                       setting.text == "parallel" && value == "0" ? "1" : value);
  }
  if (setting.treatment == pack) settings.strata_pack = value;
  if (setting.treatment == refused_unless_off && is_off(value)) return std::nullopt;
  const bool is_harmless = setting.treatment == pack || setting.treatment == ignored;
  (is_harmless ? settings.ignored : settings.refused)[std::string(setting.text)].insert(shown);
  return std::nullopt;
}

std::string translate_value(std::string_view name, const std::string& value, Settings& settings) {
  // Strata's auto:N is a cap on the chunk, as varve's N is.
  if (name == "prefill" && value.starts_with("auto:")) return value.substr(value.find(':') + 1);
  if (name == "kv" && (value == "q4_0" || value == "k8v4")) {
    settings.strata_kv = value;
    return "int8";
  }
  const Result<bool> on = parse_switch(value);
  if (name == "vision" && on.ok()) return *on ? "on" : "off";
  return value;
}

std::optional<std::string_view> synonym_of(std::string_view name, std::string_view value) {
  for (const Synonyms& row : kSynonyms) {
    if (is_among(name, row.names) && is_among(value, row.values)) return row.ours;
  }
  return std::nullopt;
}

bool only_tunes(std::string_view name) {
  return is_among(name,
                  "backend batch conversation-cache-* device expert-cache expert-profile graphs "
                  "idle-unload-s kv kv-* layer-split lazy-load max-picture-tokens mtp-norm "
                  "parallel pcie-frac pool-workers prefill slots spec spec-min-p suffix-draft "
                  "vram-reserve-mib watchdog-s");
}

}  // namespace varve::config

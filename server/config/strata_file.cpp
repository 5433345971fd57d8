// Strata's strata-MODEL.json. Every version and fork adds keys and flags, so none is an error for
// being unknown.
#include <fmt/ranges.h>

#include <algorithm>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>

#include "server/api/defaults.h"
#include "server/api/json.h"
#include "server/config/keys.h"
#include "server/config/strata.h"

namespace varve::config {
namespace {

// A flag, and the words up to the next flag. So an unknown one may have any number of values.
using Flag = std::vector<std::string>;

// Only the name: a value may be a secret.
void note_unknown(const std::string& shown, Settings& settings) {
  settings.ignored["unknown to varve"].insert(shown);
}

void note_failure(const std::string& shown, std::string_view name, const Status& outcome,
                  Settings& settings) {
  if (outcome.ok()) return;
  (only_tunes(name) ? settings.ignored : settings.refused)[outcome.error().message].insert(shown);
}

bool starts_flag(std::string_view word) {
  return word.starts_with("--") ||
         (word.size() > 1 && word[0] == '-' && std::isalpha(static_cast<unsigned char>(word[1])));
}

std::vector<Flag> flags_of(const Field& list) {
  if (list.present() && !list.is_array()) list.expected("an array of flags");
  std::vector<Flag> flags;
  for (std::string& word : values_of(list)) {
    if (!starts_flag(word) && !flags.empty()) {
      flags.back().push_back(std::move(word));
      continue;
    }
    // Strata also takes a flag and its value in one string.
    const size_t end = word.find_first_of(" =");
    flags.push_back({word.substr(0, end)});
    if (end != std::string::npos) flags.back().push_back(boost::trim_copy(word.substr(end + 1)));
  }
  return flags;
}

// As Strata merges them: `user_args` go on top of `args`, except where `args` was edited by hand
// after the installer had kept its copy in `args_written`.
std::vector<Flag> merged_flags(const Field& root) {
  std::vector<Flag> flags = flags_of(root["args"]);
  const auto by_name = [](const std::vector<Flag>& list) {
    std::map<std::string, Flag> named;
    for (const Flag& flag : list) named[flag.front()] = flag;
    return named;
  };
  auto current = by_name(flags);
  auto written = root["args_written"].present() ? by_name(flags_of(root["args_written"])) : current;
  for (const Flag& own : flags_of(root["user_args"])) {
    if (current[own.front()] == written[own.front()]) flags.push_back(own);
  }
  return flags;
}

Status apply_flag(const Flag& flag, Settings& settings) {
  VARVE_ASSIGN(const std::vector<std::string> words, normalize_flags(flag, settings));
  const bool is_option = !words.empty() && words.front().starts_with("--");
  if (!is_option) return {};
  if (words.size() > 1) return Error{ErrorCode::invalid_input, "it has too many values"};
  return set_option(settings.options, words.front().substr(2));
}

// A null value cannot be wrong, so only the name is judged.
bool is_sampling_field(const std::string& name) {
  return api::read_defaults({.sampling = api::to_text(api::Json{{name, nullptr}})}).ok();
}

Status apply_sampling(const Field& sampling, Settings& settings) {
  std::vector<std::string> kept;
  for (const auto& [key, field] : sampling.members()) {
    if (!field.present()) continue;
    if (is_sampling_field(key)) {
      kept.push_back(fmt::format(R"("{}":{})", key, field.json_text()));
    } else if (key == "reasoning_budget_tokens") {
      VARVE_TRY(apply_key(key, field, settings));
    } else {
      note_unknown("sampling." + key, settings);
    }
  }
  settings.options.server.sampling = fmt::format("{{{}}}", fmt::join(kept, ","));
  return api::read_defaults(settings.options.server).status();
}

void apply_strata_key(const std::string& key, const Field& field, Settings& settings) {
  const std::string name = option_name(key);
  if (key == "sampling" && field.is_object()) {
    note_failure(key, key, apply_sampling(field, settings), settings);
  } else if (key == "api_key" && field.is_text()) {
    add_strata_api_keys(field.text(), settings);
  } else if (const auto ours =
                 synonym_of(name, field.is_text() ? field.text() : field.json_text())) {
    if (!ours->empty())
      note_failure(key, name, set_option(settings.options, name, *ours), settings);
  } else if (is_known(name)) {
    note_failure(key, name, apply_key(key, field, settings), settings);
  } else {
    note_unknown(key, settings);
  }
}

}  // namespace

void add_strata_api_keys(const std::string& list, Settings& settings) {
  std::vector<std::string> keys;
  boost::split(keys, list, boost::is_any_of(","));
  for (std::string& key : keys) {
    boost::trim(key);
    if (!key.empty()) settings.options.server.api_keys.push_back(std::move(key));
  }
}

// The keys come first, since Strata turns one into a flag only if `args` lacks that flag.
void apply_strata_keys(const Field& root, Settings& settings) {
  const std::set<std::string_view> read_apart = {"args", "args_written", "cwd", "user_args",
                                                 "vision"};
  for (const auto& [key, field] : root.members()) {
    if (field.present() && !read_apart.contains(key)) apply_strata_key(key, field, settings);
  }
  // Strata hands its engine the key only if `gpu` has several cards.
  EngineOptions& engine = settings.options.engine;
  const bool has_one_gpu = !engine.gpu.empty() && engine.gpu.find(',') == std::string::npos;
  if (has_one_gpu) engine.layer_split = EngineOptions().layer_split;
  for (const Flag& flag : merged_flags(root)) {
    const std::string& shown = flag.front();
    const std::string name = option_name(shown);
    if (name == "expert-profile" && flag.back().ends_with(".bin")) {
      settings.ignored["varve keeps a ranking of its own in the state folder"].insert(shown);
    } else if (is_known(name)) {
      note_failure(shown, name, apply_flag(flag, settings), settings);
    } else {
      note_unknown(shown, settings);
    }
  }
  // Last, since it says more than the bare --vision among the args.
  const Field vision = root["vision"];
  note_failure("vision", vision.is_object() ? "max-picture-tokens" : "vision",
               apply_vision(vision, settings), settings);
  settings.strata_host = settings.options.server.host;
  settings.strata_names_gpus = !engine.gpu.empty();
}

}  // namespace varve::config

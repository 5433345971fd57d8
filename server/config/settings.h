// From command lines and config files to Options. Strata's flags and files are translated
// (strata.h), and llama.cpp's flags are refused with advice (llama_flags.h). The options themselves
// are declared in engine/protocol/options.h. The functions below stand in the order in which they
// are used.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/protocol/options.h"
#include "engine/seam/runtime.h"

namespace varve::config {

// The names of settings as the user wrote them, under the reason that they share.
using NamesByReason = std::map<std::string, std::set<std::string>>;

struct Settings {
  Options options;
  NamesByReason ignored;
  NamesByReason refused;
  bool has_strata_file = false;
  bool strata_names_gpus = false;
  std::string strata_pack;  // the folder of --pack, near which the GGUF files may lie
  std::string strata_host;  // the address that Strata's file asks for
  std::string strata_kv;    // a type of Strata's for which int8 stands in
};

// Rewrites every option as --name=value, and Strata's flags as the options that they mean or as
// nothing. Other words stay as they are.
Result<std::vector<std::string>> normalize_flags(const std::vector<std::string>& words,
                                                 Settings& settings);

// A JSON object whose keys are options, or Strata's strata-MODEL.json, which has `exe` or `args`.
// Only Strata's may hold what varve does not know.
Status apply_config_file(Runtime& runtime, const std::string& path, Settings& settings);

// Once all is applied: logs what is not followed, and fails with all that is refused.
Status review(Runtime& runtime, Settings& settings);

// Then: makes sure that there is a model to serve.
Status find_model(FileSystem& files, Settings& settings);

// The first file named mmproj*.gguf in the model's folder or the one above; empty if there is none.
std::string find_encoder(FileSystem& files, const std::string& model);

}  // namespace varve::config

#include "sim/command/commands.h"

#include <cstdio>

#include "engine/seam/posix/file_system.h"
#include "engine/seam/posix/real_runtime.h"
#include "sim/import/import.h"

namespace varve {
namespace {

constexpr uint64_t kMaxInputBytes = 256 * kMiB;

struct ImportFlags {
  std::vector<std::string> inputs;
  std::string output;
  bool rank = false;
  bool json = false;
};

Status run_import(const ImportFlags& flags) {
  for (const std::string& input : flags.inputs) {
    if (!posix::is_same_file(input, flags.output)) continue;
    return make_error(ErrorCode::invalid_input, "the scenario would overwrite the input {}",
                      flags.output);
  }
  const auto runtime = make_thread_runtime();
  std::vector<importer::Input> inputs;
  for (const std::string& path : flags.inputs) {
    VARVE_ASSIGN(std::string bytes, read_file(runtime->files(), path, kMaxInputBytes));
    inputs.push_back({path, std::move(bytes)});
  }
  VARVE_ASSIGN(importer::Import imported, importer::import_inputs(inputs));
  if (flags.rank) {
    VARVE_TRY(rank_causes(imported, [](const importer::Cause& cause) {
      fmt::print(stderr, "simulating {}\n", cause.name());
    }));
  }
  VARVE_TRY(write_file_atomically(runtime->files(), flags.output, to_json(imported.scenario())));
  if (flags.json) {
    fmt::print("{}\n", to_json(imported));
  } else {
    fmt::print("{}To run it: varve sim {} --log\n", to_text(imported), flags.output);
  }
  return {};
}

}  // namespace

int import_command(const Arguments& arguments) {
  constexpr auto kRequired = CommandLine::Presence::required;
  ImportFlags flags;
  CommandLine line("import", "Turns logs, a bug report or a public trace into a scenario");
  line.values("FILE", flags.inputs,
              "Strata's engine or server log, a report that quotes them, or a trace", kRequired);
  line.value("-o,--output", flags.output, "The scenario to write", kRequired);
  line.flag("--rank", flags.rank,
            "Simulates each fault that fits the failure, and takes the one that matches best");
  line.flag("--json", flags.json, "Prints what was read as JSON");
  if (const auto status = line.parse(arguments)) return *status;

  const Status done = run_import(flags);
  return done.ok() ? kExitOk : report_failure(done.error());
}

}  // namespace varve

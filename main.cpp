#include <fmt/core.h>

#include <cstdio>
#include <string_view>
#include <vector>

#include "bench/doctor/doctor_command.h"
#include "bench/doctor/planner_command.h"
#include "bench/model/bench_command.h"
#include "engine/options/command_line.h"
#include "engine/options/version/version.h"
#include "engine/synth/command/synth_command.h"
#include "server/command/cache_command.h"
#include "server/command/commands.h"
#include "server/hub/command/pull_command.h"
#include "sim/command/sim_command.h"
#include "sim/drill/command/drill_command.h"
#include "sim/gate/command/gate_command.h"
#include "sim/import/command/import_command.h"
#include "sim/live/command/live_command.h"
#include "sim/replay/command/replay_command.h"

namespace {

struct Command {
  std::string_view name;
  std::string_view summary;  // empty hides the command
  int (*run)(const varve::Arguments&);
};

// server/ may not use the engine, so it is handed the planner here.
template <int (*Run)(const varve::Arguments&, varve::hub::MakePlanner)>
int with_planner(const varve::Arguments& arguments) {
  return Run(arguments, varve::make_planner);
}

std::vector<Command> commands() {
  return {
      {"serve", "Serve a model over HTTP", with_planner<varve::live_or_real_serve_command>},
      {"connect", "Print a coding agent's configuration", varve::connect_command},
      {"replay", "Run a recording again", varve::replay_command},
      {"options", "", varve::options_command},
      {"pull", "Download a model, or convert one to GGUF", with_planner<varve::pull_command>},
      {"cache", "Show or clear the conversations that are cached on disk", varve::cache_command},
      {"synth", "Write a model with random weights", varve::synth_command},
      {"sim", "Run the server and the engine in a simulation, with faults", varve::sim_command},
      {"drill", "Run a scenario and its faults on this machine", varve::drill_command},
      {"gate", "Decide by simulation whether this build may be released", varve::gate_command},
      {"import", "Turn logs, a bug report or a trace into a scenario", varve::import_command},
      {"bench", "Measure a model's speed against this machine's limits", varve::bench_command},
      {"doctor", "Say what this machine has, and check its devices", varve::doctor_command},
      {"survey", "", varve::survey_command},
      {"engine", "", varve::any_engine_command},
  };
}

// Every user of the machine can read a process's arguments.
void hide_keys(std::span<char*> words) {
  bool follows_flag = false;
  for (char* word : words) {
    const std::string_view text = word;
    const size_t name = std::min(text.find("api-key="), text.find("api_key="));
    const bool is_key = std::exchange(follows_flag, text == "--api-key" || text == "--api_key");
    if (!is_key && name == std::string_view::npos) continue;
    std::fill(word + (is_key ? 0 : text.find('=', name) + 1), word + text.size(), '*');
  }
}

void print_usage(std::FILE* to) {
  fmt::print(to, "Usage: varve COMMAND [options]\n\n");
  for (const Command& command : commands()) {
    if (!command.summary.empty()) fmt::print(to, "  {:<9}{}\n", command.name, command.summary);
  }
  fmt::print(to, "\n'varve COMMAND --help' lists a command's options.\n");
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view name = argc > 1 ? argv[1] : "";
  if (name == "--version") {
    fmt::print("varve {} ({})\n", varve::build_version(), varve::build_commit());
    return varve::kExitOk;
  }
  if (name == "--help" || name == "-h" || name == "help") {
    print_usage(stdout);
    return varve::kExitOk;
  }
  for (const Command& command : commands()) {
    if (command.name != name) continue;
    const varve::Arguments arguments(argv + 2, argv + argc);
    hide_keys({argv + 2, argv + argc});
    return command.run(arguments);
  }
  if (!name.empty()) fmt::print(stderr, "varve: there is no command '{}'\n\n", name);
  print_usage(stderr);
  return varve::kExitBadInput;
}

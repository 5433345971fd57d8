// The commands that users run on the server's side. Each parses its arguments, makes the real
// runtime, prints, and returns the exit status. `varve serve` starts in serve_command.cpp.
#pragma once

#include "engine/protocol/command_line.h"
#include "server/command/wiring.h"

namespace varve {

int serve_command(const Arguments& arguments, const Wiring& wiring);
int chat_command(const Arguments& arguments, const Wiring& wiring);
int pull_command(const Arguments& arguments, const Wiring& wiring);
int doctor_command(const Arguments& arguments, const Wiring& wiring);
int list_command(const Arguments& arguments);
int remove_command(const Arguments& arguments);
int cache_command(const Arguments& arguments);
int report_command(const Arguments& arguments);
int connect_command(const Arguments& arguments);
// Prints the table of docs/options.md.
int options_command(const Arguments& arguments);
// The child process that looks at the GPUs for find_planner().
int survey_command(const Arguments& arguments);

}  // namespace varve

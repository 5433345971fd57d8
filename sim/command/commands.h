// The simulator's commands. Each parses its arguments, reads and writes real files, prints, and
// returns the exit status.
#pragma once

#include "engine/protocol/command_line.h"

namespace varve {

int sim_command(const Arguments& arguments);
int gate_command(const Arguments& arguments);
int replay_command(const Arguments& arguments);
int explain_command(const Arguments& arguments);
int import_command(const Arguments& arguments);
// A scenario on this machine, beside its simulation.
int drill_command(const Arguments& arguments);

// Whether `varve engine` was started by a drill, and that engine: the usual one on real devices,
// wrapped in faults.
bool is_drilled_engine(const Arguments& arguments);
int drilled_engine_command(const Arguments& arguments);

}  // namespace varve

// What server and engine leave on the disk must be whole, also after a power cut.
#pragma once

#include "sim/checkers/checkers.h"
#include "sim/runtime/disk.h"

namespace varve::sim {

// As a file gets its final name. Unless it has checksums and may be lost, it must have been synced.
void check_renamed_file(const std::string& path, bool is_synced, Duration when, Findings findings);
// At the end of a run. Only a flight recording may have a torn tail, and only after a fault.
void check_stored_files(const Disk& disk, const History& history, Findings findings);

}  // namespace varve::sim

#pragma once

#include <vector>

#include "sim/import/read/evidence.h"

namespace varve::importer {

// One sequence from the two logs, in which what both mention stands once.
std::vector<Entry> merge_logs(const std::vector<Entry>& engine, const std::vector<Entry>& server);

}  // namespace varve::importer

#pragma once

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

namespace varve::importer {

// What an error message, and the exit code if there is one, show.
Failure failure_from(Patterns& patterns, std::string_view message, Count exit_code = {});

// Adds to a failure what another account of it says.
void merge_failure(Failure& failure, const Failure& other);

}  // namespace varve::importer

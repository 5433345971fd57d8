#pragma once

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

// What a bug report says in its own words.
namespace varve::importer {

// Takes the flags and the pack from an engine's command line.
void read_command_line(Patterns& patterns, std::string_view line, Setup& setup);

// Fills in what `setup` lacks. Of several mentions the first counts, and of several runs of flags
// the longest comes first.
void read_setup(Patterns& patterns, std::string_view prose, Setup& setup);

// From list items such as "1. Three 4,196-token requests processed normally."
std::vector<Entry> read_listed_requests(Patterns& patterns, std::string_view prose);

// An exit that left no line in any log, the exit code of one that did, or a hang.
std::optional<Failure> read_told_failure(Patterns& patterns, std::string_view prose);

}  // namespace varve::importer

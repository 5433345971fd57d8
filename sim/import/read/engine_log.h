#pragma once

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

namespace varve::importer {

// Strata's engine log. It has a line for each request that ends, and none for one that dies.
class EngineLog {
 public:
  EngineLog(Patterns& patterns, Evidence& evidence) : patterns_(patterns), evidence_(evidence) {}

  // False if the line is none of this log's.
  bool read(std::string_view line);

  std::vector<Entry> entries;

 private:
  bool read_request(std::string_view line);
  bool read_failure(std::string_view line);
  bool read_non_finite(std::string_view line);
  bool read_batch(std::string_view line);
  bool read_stall_detail(std::string_view line);
  void join_batch(size_t entry);
  bool read_setup(std::string_view line);

  Patterns& patterns_;
  Evidence& evidence_;
  std::vector<int64_t> taken_by_slots_;  // lengths of prompts whose own lines are yet to come
  std::vector<size_t> batch_;            // the entries that decode together
  bool awaits_request_ = false;          // the last entry has its failure, and not yet its figures
  bool is_dying_ = false;                // further lines describe the last failure
  bool has_started_ = false;
  bool has_failed_ = false;
};

}  // namespace varve::importer

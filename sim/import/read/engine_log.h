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
  bool read_setup(std::string_view line);

  Patterns& patterns_;
  Evidence& evidence_;
  bool is_dying_ = false;  // further lines describe the last failure
  bool has_started_ = false;
  bool has_failed_ = false;
};

}  // namespace varve::importer

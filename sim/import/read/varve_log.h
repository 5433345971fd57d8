// varve's own log, as text or with `--log-format json`.
#pragma once

#include <map>

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

namespace varve::importer {

class VarveLog {
 public:
  VarveLog(Patterns& patterns, Evidence& evidence) : patterns_(patterns), evidence_(evidence) {}

  // False if the line is none of this log's.
  bool read(std::string_view line);

  std::vector<Entry> entries;
  std::map<std::string, std::string> flags;  // that its lines imply

 private:
  bool read_request(std::string_view text);
  bool read_failure(std::string_view text);
  bool read_setup(std::string_view text);

  Patterns& patterns_;
  Evidence& evidence_;
  std::map<int64_t, size_t> open_;  // the entries of requests that have not ended, by id
  std::optional<size_t> dying_;     // the entry with a failure whose engine has not yet exited
  bool is_this_log_ = false;
};

}  // namespace varve::importer

#pragma once

#include "sim/import/read/evidence.h"
#include "sim/import/read/pattern.h"

namespace varve::importer {

// What Strata's server prints. No line names its request, so requests are told apart by the length
// of their prompts and by their age.
class ServerLog {
 public:
  ServerLog(Patterns& patterns, Evidence& evidence) : patterns_(patterns), evidence_(evidence) {}

  // `line` is what follows "[strata] ". False if it is none of this log's.
  bool read(std::string_view line);

  // After the last line: a request that stood still to the end of the log is a silence.
  void finish();

  std::vector<Entry> entries;

 private:
  // What was last seen of a request that has not ended.
  struct Open {
    size_t entry = 0;
    double age_s = 0;
    bool is_decoding = false;
    double moved_at_s = 0;  // its age when its count last changed
  };

  bool read_prompt_progress(std::string_view line);
  bool read_answer_progress(std::string_view line);
  bool read_done(std::string_view line);
  bool read_error(std::string_view line);
  bool read_restart(std::string_view line);

  Open& open();
  // The request that a line about one of this age most likely means; a new one if none fits.
  Open& likeliest(double age_s);
  size_t close(const Open& request);
  void add_failure(size_t entry, const Failure& failure);
  Request& request_of(const Open& request) { return *entries[request.entry].request; }

  Patterns& patterns_;
  Evidence& evidence_;
  std::vector<Open> open_;
  std::optional<size_t> awaiting_done_;  // a request that has had its error
  std::optional<std::pair<size_t, Failure>> last_error_;
  std::optional<size_t> down_;  // the entry with the failure from which the engine is not yet back
};

}  // namespace varve::importer

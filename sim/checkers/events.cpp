// Holds the log to the table of events, on which users' programs and scenarios rely.

#include "engine/protocol/log_events.h"
#include "sim/checkers/checkers.h"

namespace varve::sim {

void check_events(const History& history, Findings findings) {
  for (const LogLine& line : history.log) {
    const LogEvent* event = find_log_event(line.event);
    if (event == nullptr) {
      findings.add(line.when, "the table of events lacks '{}'", line.event);
      continue;
    }
    for (const LogField& field : line.fields) {
      if (event->has_field(field.key)) continue;
      findings.add(line.when, "the table of events lacks the field '{}' of '{}'", field.key,
                   line.event);
    }
  }
}

}  // namespace varve::sim

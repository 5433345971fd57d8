// The table of all events that server and engine log. Users' programs, scenarios and checkers rely
// on the names and fields, so add to them, and change none.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace varve {

struct LogEvent {
  std::string_view name;
  std::string_view fields;  // with spaces between them; a line has those that apply
  std::string_view meaning;
  bool quotes_clients = false;  // its text is then left out of the log that bug reports include

  bool has_field(std::string_view key) const;
};

std::span<const LogEvent> log_events();
// Null if there is none.
const LogEvent* find_log_event(std::string_view name);

// The table as Markdown.
std::string log_events_reference();

}  // namespace varve

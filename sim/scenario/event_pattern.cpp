#include "sim/scenario/event_pattern.h"

#include <algorithm>
#include <sstream>

#include "engine/protocol/log_events.h"
#include "engine/protocol/values.h"
#include "engine/seam/log_text.h"

namespace varve::sim {

Result<EventPattern> EventPattern::parse(std::string_view text) {
  const auto shown = [](const std::string& word) { return escape_for_log(word.substr(0, 80)); };
  EventPattern pattern;
  std::istringstream words{std::string(text)};
  words >> pattern.event_;
  const LogEvent* event = find_log_event(pattern.event_);
  if (event == nullptr) {
    std::vector<std::string> names;
    for (const LogEvent& row : log_events()) names.emplace_back(row.name);
    return make_error(ErrorCode::invalid_input, "there is no event '{}'{}", shown(pattern.event_),
                      suggestion(pattern.event_, names));
  }
  for (std::string word; words >> word;) {
    const size_t equals = word.find('=');
    Condition& condition = pattern.conditions_.emplace_back(Condition{word.substr(0, equals)});
    if (equals != std::string::npos) condition.value = word.substr(equals + 1);
    if (event->has_field(condition.key)) continue;
    return make_error(ErrorCode::invalid_input, "the event '{}' has no field '{}'; it has: {}",
                      event->name, shown(condition.key),
                      event->fields.empty() ? "none" : event->fields);
  }
  return pattern;
}

bool EventPattern::matches(std::string_view event, const LogFields& fields) const {
  return event == event_ && std::ranges::all_of(conditions_, [&](const Condition& condition) {
           const auto field = std::ranges::find(fields, condition.key, &LogField::key);
           return field != fields.end() &&
                  (!condition.value || field->value_text() == *condition.value);
         });
}

}  // namespace varve::sim

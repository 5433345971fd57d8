#include "server/supervisor/events.h"

#include <array>

namespace varve::supervisor {

std::string_view to_string(Outcome outcome) {
  constexpr std::array kNames = {"completed", "cancelled", "rejected", "failed"};
  return kNames.at(static_cast<size_t>(outcome));
}

std::string_view to_string(FailureKind kind) {
  constexpr std::array kNames = {"exit", "fatal", "stall", "crawl", "protocol", "launch", "undead"};
  return kNames.at(static_cast<size_t>(kind));
}

LogFields fields_of(const wire::Progress& progress) {
  LogFields fields = {{"stage", to_string(progress.stage)}};
  if (progress.layer >= 0) fields.emplace_back("layer", progress.layer);
  if (progress.position >= 0) fields.emplace_back("position", progress.position);
  if (!progress.waiting_for.empty()) fields.emplace_back("waiting_for", progress.waiting_for);
  return fields;
}

LogFields fields_of(const event::Exited& exited) {
  LogFields fields = fields_of(exited.progress);
  const ExitStatus status = exited.status;
  fields.push_back(status.signal == 0 ? LogField("exit_code", status.code)
                                      : LogField("signal", status.signal));
  return fields;
}

}  // namespace varve::supervisor

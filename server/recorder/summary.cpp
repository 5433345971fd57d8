#include "server/recorder/summary.h"

#include <algorithm>

namespace varve::recorder {
namespace {

namespace event = supervisor::event;
namespace decision = supervisor::decision;

struct RequestReader {
  explicit RequestReader(const Recording& recording) : now(recording.start) {
    for (const supervisor::Request& request : recording.segments.front().state.requests) {
      on(event::Arrived{request.id, 0, request.prompt_tokens, request.max_tokens});
      if (request.running) on(wire::Started{request.id, 0});
      summaries.back().generated_earlier = request.generated;
      summaries.back().tokens_read = request.furthest_read;
    }
  }

  // Messages about a request may come after its end.
  RequestSummary& open(wire::RequestId id) {
    const auto found = open_ones.find(id);
    return found == open_ones.end() ? nobody = {} : summaries[found->second];
  }

  void on(const event::Arrived& arrived) {
    open_ones[arrived.id] = summaries.size();
    summaries.push_back({arrived.id, arrived.prompt_tokens, arrived.max_tokens, 0, now});
  }
  void on(const wire::Started& started) {
    RequestSummary& summary = open(started.id);
    summary.started = summary.started.value_or(now);
    summary.last_started = now;
    summary.tokens_read = summary.reused_tokens = started.reused_tokens;
  }
  void on(const wire::PromptProgress& progress) {
    open(progress.id).tokens_read = progress.tokens_read;
  }
  void on(const decision::Deliver& deliver) { open(deliver.id).token_times.push_back(now); }
  void on(const decision::End& end) {
    open(end.id).ended = now;
    open(end.id).ending = end.ending;
    open_ones.erase(end.id);
  }

  Instant now;
  std::map<wire::RequestId, size_t> open_ones;
  RequestSummary nobody;
  std::vector<RequestSummary> summaries;
};

struct IncidentReader {
  explicit IncidentReader(const Recording& recording)
      : engine{.launched = recording.start, .last_news = recording.start} {
    if (recording.segments.front().state.phase != supervisor::Phase::loading) {
      engine.ready = recording.start;
    }
    for (const Evidence& evidence : recording.evidence) {
      if (evidence.kind == kSlowdown) slowdowns[evidence.reading.time] = evidence.message;
    }
  }

  void add(std::string_view kind, const std::string& message) {
    Incident& incident = incidents.emplace_back(engine);
    incident.kind = kind;
    incident.time = now;
    incident.message = message;
  }

  void on(const decision::Launch& /*launch*/) { engine = {.launched = now, .last_news = now}; }
  void on(const wire::Ready& /*ready*/) { engine.ready = now; }
  void on(const wire::Started& /*started*/) { engine.last_news = now; }
  void on(const wire::PromptProgress& /*progress*/) { engine.last_news = now; }
  void on(const event::Token& /*token*/) { engine.last_news = now; }
  void on(const wire::Fatal& fatal) { engine.last_word = fatal.error; }
  void on(const event::Tick& tick) {
    engine.place = tick.progress;
    if (const auto slowdown = slowdowns.extract(now)) add(kSlowdown, slowdown.mapped());
  }
  void on(const event::Exited& exited) {
    engine.place = exited.progress;
    engine.status = exited.status;
  }
  void on(const decision::Incident& incident) {
    add(to_string(incident.failure.kind), incident.failure.text);
  }
  // An engine that cannot work at all ends the server.
  void on(const decision::Finish& finish) {
    if (!finish.error.message.empty()) add("fatal", finish.error.message);
  }

  Instant now;
  Incident engine;  // what is known of the present one
  std::map<Instant, std::string> slowdowns;
  std::vector<Incident> incidents;
};

}  // namespace

std::vector<RequestSummary> requests_in(const Recording& recording, Instant until) {
  RequestReader reader(recording);
  for_each_event(recording, reader, until);
  return std::move(reader.summaries);
}

std::vector<Incident> incidents_in(const Recording& recording) {
  IncidentReader reader(recording);
  for_each_event(recording, reader);
  return std::move(reader.incidents);
}

}  // namespace varve::recorder

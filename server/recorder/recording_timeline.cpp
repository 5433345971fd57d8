#include "server/recorder/recording_timeline.h"

#include <algorithm>
#include <cmath>

#include "server/recorder/summary.h"
#include "server/supervisor/health.h"

namespace varve::timeline {
namespace {

namespace event = supervisor::event;
namespace decision = supervisor::decision;
using recorder::Recording;

constexpr size_t kMostRequestLanes = 32;
constexpr size_t kMostStreamLanes = 24;
// An engine that completes nothing for this long is drawn as stalled.
constexpr Duration kStandstill = 500ms;
// After a longer gap, a reading does not tell when the work was done.
constexpr Duration kLongestReading = 1500ms;

// The engine's lane, and the tokens that it read and made.
struct EngineReader {
  explicit EngineReader(const Recording& recording)
      : start(recording.start), now(start), moved(start) {
    for (const auto& request : recording.segments.front().state.requests) {
      read_so_far[request.id] = request.furthest_read;
    }
  }

  // An empty kind is no engine.
  void enter(std::string_view kind, const std::string& text, Instant since) {
    if (kind == present.kind) return;
    present.end = std::max(since - start, present.start);
    if (!present.kind.empty()) lane.add(present);
    present = {present.end, {}, std::string(kind), text};
  }
  void work(std::string_view stage) {
    moved = now;
    enter(stage, std::string(stage), now);
  }

  void on(const decision::Launch& /*launch*/) { work("loading"); }
  void on(const wire::Ready& /*ready*/) { work("idle"); }
  void on(const event::Exited& /*exited*/) { enter("", "", now); }
  void on(const event::Arrived& arrived) {
    if (read_so_far.empty()) moved = now;
    read_so_far[arrived.id] = 0;
  }
  void on(const wire::Started& started) {
    if (read_so_far.contains(started.id)) read_so_far[started.id] = started.reused_tokens;
    work("prefill");
  }
  void on(const wire::PromptProgress& progress) {
    if (!read_so_far.contains(progress.id)) return;
    const int32_t before = std::exchange(read_so_far[progress.id], progress.tokens_read);
    prompt_tokens.push_back({now - start, static_cast<double>(progress.tokens_read - before)});
  }
  void on(const decision::Deliver& /*deliver*/) {
    answer_tokens.push_back({now - start, 1});
    work("decode");
  }
  void on(const decision::End& end) {
    read_so_far.erase(end.id);
    if (read_so_far.empty() && (present.kind == "decode" || present.kind == "prefill"))
      work("idle");
  }
  void on(const event::Tick& tick) {
    const wire::Progress& progress = tick.progress;
    if (std::exchange(units, progress.units) != progress.units && !present.kind.empty()) {
      work(progress.stage == wire::Stage::starting ? "loading" : to_string(progress.stage));
    } else if (now - moved >= kStandstill && !present.kind.empty() && !read_so_far.empty()) {
      enter("stalled", "nothing completed: " + to_string(progress), moved);
    }
  }

  Instant start;
  Instant now;
  Instant moved;
  uint64_t units = 0;
  Span present;
  std::map<wire::RequestId, int32_t> read_so_far;  // of the requests that have not ended
  Lane lane{"engine"};
  std::vector<Point> prompt_tokens;
  std::vector<Point> answer_tokens;
};

struct HealthReader {
  void after(const supervisor::State& state) {
    const supervisor::Health health = supervisor::assess_health(state, {});
    const std::string status(health.status);
    if (status != present.text) {
      close();
      const bool is_starting = status == "loading" || status == "restarting";
      const char* kind = status == "degraded"  ? "waiting"
                         : status == "stalled" ? "stalled"
                         : health.serving      ? "idle"
                         : is_starting         ? "loading"
                                               : "failed";
      present = {now - origin, {}, kind, status};
    }
  }
  void close() {
    present.end = now - origin;
    if (!present.text.empty()) lane.add(present);
  }

  Instant origin;
  Lane& lane;
  Instant now;
  Span present;
};

bool is_stalled(const Lane& engine, Duration time) {
  const auto span = std::ranges::upper_bound(engine.spans, time, {}, &Span::end);
  return span != engine.spans.end() && span->start <= time && span->kind == "stalled";
}

// "matmul (prefill, layer 3)" gives "prefill".
std::string stage_in(const std::string& operation) {
  const size_t start = operation.find('(') + 1;
  return operation.substr(start, operation.find_first_of(",)", start) - start);
}

void add_stream_lanes(const Recording& recording, Timeline& timeline) {
  struct Seen {
    Lane lane;
    uint64_t submitted = 0;
    Duration time{};
  };
  std::map<std::string, Seen> streams;
  for (const recorder::Reading& reading : recording.readings) {
    const Duration time = reading.time - recording.start;
    for (const wire::StreamState& stream : reading.streams) {
      if (stream.last_submitted.empty() || streams.size() > kMostStreamLanes) continue;
      Seen& seen = streams[stream.name];
      const std::string& last = stream.last_submitted.back();
      Duration since = std::exchange(seen.time, time);
      if (time - since > kLongestReading) since = time;
      if (std::exchange(seen.submitted, stream.submitted) != stream.submitted) {
        seen.lane.add({since, time, stage_in(last), stage_in(last)});
      } else if (stream.completed < stream.submitted && !stream.waiting_for.empty() &&
                 is_stalled(timeline.lanes.front(), time)) {
        seen.lane.add({since, time, "stalled", "unfinished, up to " + last});
      }
    }
  }
  for (auto& [name, seen] : streams) timeline.lanes.push_back({name, std::move(seen.lane.spans)});
}

void add_request_lanes(const Recording& recording, Timeline& timeline) {
  std::vector<Lane> lanes;
  for (const recorder::RequestSummary& summary : requests_in(recording)) {
    const auto when = [&](Instant time) { return std::min(time, recording.end) - recording.start; };
    const auto outcome = summary.ending ? to_string(summary.ending->outcome) : "not ended";
    const std::string text =
        fmt::format("request {}: {} prompt tokens, {} reused, {} generated; {}\n{}", summary.id,
                    summary.prompt_tokens, summary.reused_tokens,
                    summary.generated_earlier + summary.token_times.size(), outcome,
                    summary.ending ? summary.ending->error.message : "");
    timeline.log.push_back({when(summary.arrived), text.substr(0, text.find('\n'))});
    auto lane = std::ranges::find_if(lanes, [&](const Lane& other) {
      return other.spans.empty() || other.spans.back().end <= when(summary.arrived);
    });
    if (lane == lanes.end() && lanes.size() == kMostRequestLanes) continue;
    if (lane == lanes.end())
      lane = lanes.insert(lane, {fmt::format("requests {}", lanes.size() + 1)});
    const bool failed = outcome == "failed";
    const Duration started = when(summary.started.value_or(summary.ended));
    const Duration answered =
        when(summary.token_times.empty() ? summary.ended : summary.token_times[0]);
    lane->add({when(summary.arrived), started, failed ? "failed" : "waiting", text});
    lane->add({started, answered, failed ? "failed" : "prefill", text});
    lane->add({answered, when(summary.ended), failed ? "failed" : "decode", text});
  }
  timeline.lanes.insert(timeline.lanes.end(), lanes.begin(), lanes.end());
}

void add_memory_plots(const Recording& recording, Timeline& timeline) {
  Plot ram{"RAM available, MiB"};
  Plot free_vram{"VRAM free, MiB"};
  Plot others_vram{"others' VRAM, MiB"};
  Plot experts{"experts in VRAM"};
  for (const recorder::Reading& reading : recording.readings) {
    const Duration time = reading.time - recording.start;
    const auto whole_mib = [](uint64_t bytes) { return static_cast<double>(bytes >> 20); };
    ram.add(time, whole_mib(reading.ram.available_bytes));
    const wire::Gauges& gauges = reading.gauges;
    if (gauges.vram_total_bytes > 0) {
      free_vram.add(time, whole_mib(gauges.vram_free_bytes));
      others_vram.add(time, std::max(0.0, whole_mib(gauges.vram_total_bytes) -
                                              whole_mib(gauges.vram_free_bytes) -
                                              whole_mib(gauges.vram_used_bytes)));
    }
    if (gauges.experts > 0) experts.add(time, static_cast<double>(gauges.cached_experts));
  }
  for (Plot* plot : {&free_vram, &others_vram, &experts, &ram}) {
    if (!plot->points.empty()) timeline.plots.push_back(std::move(*plot));
  }
}

void add_pressure_plots(const Recording& recording, Timeline& timeline) {
  const auto& readings = recording.readings;
  for (const auto& [name, waited_us] : {std::pair("CPU waits, %", &Pressure::cpu_wait_us),
                                        std::pair("paging waits, %", &Pressure::memory_wait_us),
                                        std::pair("disk waits, %", &Pressure::disk_wait_us)}) {
    Plot plot{name};
    for (size_t next = 1; next < readings.size(); ++next) {
      const recorder::Reading& reading = readings[next - 1];
      const double share = recorder::share_waited(reading, readings[next], waited_us);
      plot.add(reading.time - recording.start, std::round(100 * share));
    }
    if (plot.points.size() > 1) timeline.plots.push_back(std::move(plot));
  }
}

std::vector<Remark> marks_of(const Recording& recording) {
  std::vector<Remark> marks;
  for (const auto& [time, note] : recording.notes) {
    const Duration when = std::max(time, recording.start) - recording.start;
    if (const auto* asked = std::get_if<wire::note::Allocated>(&note); asked && !asked->ok) {
      marks.push_back({when, fmt::format("{} refused {} MiB for {}", asked->device,
                                         asked->bytes / kMiB, asked->purpose)});
    } else if (const auto* graph = std::get_if<wire::note::GraphMade>(&note); graph && !graph->ok) {
      marks.push_back({when, graph->device + " could not make a graph"});
    }
  }
  for (const recorder::Incident& incident : incidents_in(recording)) {
    marks.push_back({incident.time - recording.start, incident.kind + ": " + incident.message});
  }
  return group_repeats(std::move(marks));
}

}  // namespace

void add_health(const Recording& recording, Instant origin, Lane& lane) {
  HealthReader reader{origin, lane};
  for_each_event(recording, reader);
  reader.close();
}

std::vector<Point> prompt_tokens_in(const Recording& recording, Instant origin) {
  EngineReader engine(recording);
  for_each_event(recording, engine);
  for (Point& point : engine.prompt_tokens) point.time += recording.start - origin;
  return std::move(engine.prompt_tokens);
}

Timeline timeline_of(const Recording& recording) {
  EngineReader engine(recording);
  for_each_event(recording, engine);
  engine.enter("", "", recording.end);
  const recorder::Header& header = recording.header;
  const Duration end = recording.end - recording.start;
  Timeline timeline{
      .title = fmt::format("varve {} on {}", header.varve,
                           header.device.empty() ? "no device yet" : header.device),
      .description = recording.damage.empty() ? "" : "Read only as far as " + recording.damage,
      .end = end,
      .lanes = {std::move(engine.lane)},
      .plots = {rate_plot("answer tokens a second", engine.answer_tokens, end),
                rate_plot("prompt tokens a second", engine.prompt_tokens, end)},
      .marks = marks_of(recording)};
  add_stream_lanes(recording, timeline);
  add_health(recording, recording.start, timeline.lanes.emplace_back(Lane{"health"}));
  add_request_lanes(recording, timeline);
  add_memory_plots(recording, timeline);
  add_pressure_plots(recording, timeline);
  std::vector<recorder::Evidence> all_evidence;
  for (const recorder::Incident& incident : incidents_in(recording)) {
    if (auto evidence = evidence_of(recording, incident)) all_evidence.push_back(*evidence);
  }
  std::ranges::copy_if(recording.evidence, std::back_inserter(all_evidence),
                       [](const auto& evidence) { return evidence.kind == "request"; });
  for (const recorder::Evidence& evidence : all_evidence) {
    std::string text = evidence.kind + ": " + describe(evidence);
    for (const std::string& stack : evidence.engine.stacks) text += "\n" + stack;
    timeline.log.push_back({evidence.reading.time - recording.start, std::move(text)});
  }
  std::ranges::stable_sort(timeline.log, {}, &Remark::time);
  return timeline;
}

}  // namespace varve::timeline

#include "server/recorder/timeline.h"

#include <algorithm>
#include <map>

#include "engine/protocol/json_writer.h"

namespace varve {

VARVE_RECORD(timeline::Span, kRow, field("start", it.start), field("end", it.end),
             field("kind", it.kind), field("text", it.text));
VARVE_RECORD(timeline::Lane, "", field("name", it.name), field("spans", it.spans));
VARVE_RECORD(timeline::Point, kRow, field("time", it.time), field("value", it.value));
VARVE_RECORD(timeline::Plot, "", field("name", it.name), field("points", it.points));
VARVE_RECORD(timeline::Remark, kRow, field("time", it.time), field("text", it.text));
VARVE_RECORD(timeline::Timeline, "", field("title", it.title), field("description", it.description),
             field("end", it.end), field("lanes", it.lanes), field("plots", it.plots),
             field("marks", it.marks), field("log", it.log));

}  // namespace varve

namespace varve::timeline {
namespace {

constexpr std::string_view kPage =
#include "timeline_page.inc"
    ;
constexpr int64_t kRateIntervals = 300;

double microseconds(Duration time) { return static_cast<double>(time.count()) / 1e3; }

}  // namespace

void Lane::add(Span span) {
  if (span.end <= span.start) return;
  if (!spans.empty() && spans.back().end == span.start && spans.back().kind == span.kind &&
      spans.back().text == span.text) {
    spans.back().end = span.end;
  } else {
    spans.push_back(std::move(span));
  }
}

void Plot::add(Duration time, double value) {
  if (points.empty() || points.back().value != value) points.push_back({time, value});
}

Plot rate_plot(std::string name, const std::vector<Point>& amounts, Duration end) {
  const Duration interval = end / kRateIntervals + 1ns;
  std::vector<double> sums(kRateIntervals);
  for (const Point& amount : amounts) {
    sums[std::clamp<int64_t>(amount.time / interval, 0, kRateIntervals - 1)] += amount.value;
  }
  Plot plot{std::move(name)};
  for (int64_t i = 0; i < kRateIntervals; ++i)
    plot.add(interval * i, sums[i] / to_seconds(interval));
  return plot;
}

std::vector<Remark> group_repeats(std::vector<Remark> remarks) {
  const auto wording = [](std::string text) {
    std::erase_if(text, [](char letter) { return letter >= '0' && letter <= '9'; });
    return text;
  };
  std::ranges::stable_sort(remarks, {}, &Remark::time);
  std::map<std::string, std::vector<Duration>> times;
  for (const Remark& remark : remarks) times[wording(remark.text)].push_back(remark.time);
  std::vector<Remark> grouped;
  for (Remark& remark : remarks) {
    std::vector<Duration>& alike = times[wording(remark.text)];
    if (alike.empty()) continue;
    if (alike.size() >= 3) {
      remark.text += fmt::format(" (and {} more like it, until {:.3f} s)", alike.size() - 1,
                                 to_seconds(alike.back()));
      alike.clear();
    }
    grouped.push_back(std::move(remark));
  }
  return grouped;
}

std::string to_html(const Timeline& timeline) {
  wire::JsonWriter data;
  data.put(timeline);
  // Without a '<', no text can end the element that holds it.
  std::string text;
  for (const char& letter : data.out) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  constexpr std::string_view kPlace = "@DATA@";
  return std::string(kPage).replace(kPage.find(kPlace), kPlace.size(), text);
}

std::string to_trace(const Timeline& timeline) {
  std::string events;
  const auto add = [&](char phase, size_t lane, Duration time, std::string_view name,
                       const std::string& more) {
    events += fmt::format(R"({}{{"ph":"{}","pid":1,"tid":{},"ts":{},"name":{},{}}})",
                          events.empty() ? "" : ",\n", phase, lane, microseconds(time),
                          wire::json_string(name), more);
  };
  const auto argument = [](std::string_view name, std::string_view text) {
    return fmt::format(R"("args":{{"{}":{}}})", name, wire::json_string(text));
  };
  add('M', 0, {}, "process_name", argument("name", timeline.title));
  for (size_t number = 0; const Lane& lane : timeline.lanes) {
    add('M', ++number, {}, "thread_name", argument("name", lane.name));
    for (const Span& span : lane.spans) {
      add('X', number, span.start, span.kind,
          fmt::format(R"("dur":{},{})", microseconds(span.end - span.start),
                      argument("detail", span.text)));
    }
  }
  for (const Plot& plot : timeline.plots) {
    for (const Point& point : plot.points) {
      add('C', 0, point.time, plot.name, fmt::format(R"("args":{{"value":{}}})", point.value));
    }
  }
  for (const Remark& mark : timeline.marks) add('i', 0, mark.time, mark.text, R"("s":"g")");
  return "{\"traceEvents\":[\n" + events + "\n]}\n";
}

}  // namespace varve::timeline

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/time.h"

// What happened when, in a recording or in a simulation. Times count from the start.
namespace varve::timeline {

struct Span {
  Duration start{};
  Duration end{};
  std::string kind;  // chooses the colour: a stage, "waiting", "stalled" or "failed"
  std::string text;  // its first line is the label
};

struct Lane {
  std::string name;
  std::vector<Span> spans;  // in order

  // Lengthens the last span, if this one is just like it and follows at once.
  void add(Span span);
};

struct Point {
  Duration time{};
  double value = 0;  // until the next point
};

struct Plot {
  std::string name;
  std::vector<Point> points;

  // Leaves out a point that changes nothing.
  void add(Duration time, double value);
};

struct Remark {
  Duration time{};
  std::string text;
};

struct Timeline {
  std::string title;
  std::string description;
  Duration end{};
  std::vector<Lane> lanes;
  std::vector<Plot> plots;
  std::vector<Remark> marks;  // faults and failures, in order
  std::vector<Remark> log;
};

// How much there was in a second, from amounts at moments in any order.
Plot rate_plot(std::string name, const std::vector<Point>& amounts, Duration end);

// Remarks in order of time. Those with one text, apart from its numbers, that come three times or
// more become the first of them, which says how many followed and until when.
std::vector<Remark> group_repeats(std::vector<Remark> remarks);

// One page that needs nothing beside it.
std::string to_html(const Timeline& timeline);
// Chrome's trace format, which Perfetto opens.
std::string to_trace(const Timeline& timeline);

}  // namespace varve::timeline

// llama.cpp's n_indent and t_max_predict_ms, with which editors keep a suggestion short.
#pragma once

#include <optional>
#include <string_view>

#include "engine/seam/time.h"

namespace varve::api {

struct LineLimits {
  int64_t least_indent = 0;  // a line after the first with fewer spaces and tabs ends the answer
  std::optional<Duration> time;  // a line break ends it, from this long after the first token
};

// Follows an answer's text to where the limits end it.
class LineWatch {
 public:
  explicit LineWatch(LineLimits limits) : limits_(limits) {}

  // The part of `text` that belongs to the answer.
  std::string_view pass(std::string_view text, Duration since_first_token) {
    if (has_ended_) return {};
    for (size_t at = 0; at < text.size(); ++at) {
      if (indent_ && (text[at] == ' ' || text[at] == '\t')) {
        ++*indent_;
      } else if (indent_ && *indent_ < limits_.least_indent) {
        has_ended_ = true;
        return text.substr(0, at);
      } else {
        indent_ = text[at] == '\n' ? std::optional<int64_t>(0) : std::nullopt;
      }
    }
    has_ended_ = limits_.time && since_first_token > *limits_.time && text.find('\n') != text.npos;
    return text;
  }

  bool has_ended() const { return has_ended_; }

 private:
  LineLimits limits_;
  std::optional<int64_t> indent_;  // set while a new line has only white space
  bool has_ended_ = false;
};

}  // namespace varve::api

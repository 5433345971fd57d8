#pragma once

#include <string>

#include "engine/formats/convert/progress.h"
#include "engine/seam/runtime.h"

namespace varve::hub {

// On standard error: a bar that is redrawn on a terminal, and otherwise a line now and then.
class ProgressBar final : public convert::Progress {
 public:
  explicit ProgressBar(Runtime& runtime);
  ~ProgressBar() override { end_line(); }

  void advance(std::string_view activity, uint64_t done_bytes, uint64_t total_bytes) override;
  void note(std::string_view line) override;

 private:
  std::string pace(uint64_t done_bytes, uint64_t total_bytes) const;
  void end_line();

  Runtime& runtime_;
  bool on_terminal_;
  bool line_is_open_ = false;
  std::string activity_;
  Instant started_;
  uint64_t first_bytes_ = 0;
  Instant next_draw_;
};

}  // namespace varve::hub

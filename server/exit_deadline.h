#pragma once

#include <memory>

#include "engine/seam/runtime.h"

namespace varve {

// A file call on a disk that hangs cannot be given up, and the server's tasks wait for theirs
// before they end. Once started, this ends the process with status 1 unless it is destroyed in
// time.
class ExitDeadline {
 public:
  static constexpr Duration kPatience = 10s;

  explicit ExitDeadline(Runtime& runtime) : runtime_(runtime), monitor_(runtime.make_monitor()) {}
  ~ExitDeadline();

  // `verdict` is logged then, since nobody else can report it any more.
  void start(const Status& verdict);

 private:
  bool is_met_in_time();

  Runtime& runtime_;
  std::unique_ptr<Monitor> monitor_;
  bool met_ = false;
  std::unique_ptr<Task> task_;
};

}  // namespace varve

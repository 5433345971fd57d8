#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/seam/runtime.h"
#include "faults/injector.h"

namespace varve::faults {

enum class Role { server, engine };

// Carries out a fault that is not the result of a seam call: a signal, an exit, a suspend, or what
// another program does.
using Strike = std::function<void(const Fault&)>;

// Gives each fault of those kinds a chance to fire, and calls `strike` for those that do.
void offer_strikes(Injector& injector, const Strike& strike, const Label& place = {});

// What the wrappers in one process share.
struct Site {
  Runtime& runtime;  // the one that is wrapped
  Injector& injector;
  Role role;
  Strike strike;
  bool dead = false;  // a simulated process still makes calls while it is unwound
  // On a real machine, what ties the processes of one run together.
  std::vector<std::string> child_arguments;  // added to those of each child
  std::function<void(const LogRecord&)> on_log;

  mutable bool is_listening = false;  // a server that cannot start may end

  // Every wrapped call begins with one of these two.
  void at_call(const Label& place = {}) const;
  void at_noexcept_call(const Label& place = {}) const noexcept;

  void delay(const Fault& fault, Instant deadline = Instant::max()) const;
};

// The error that a fault causes, which names it.
Error injected(ErrorCode code, const Fault& fault, std::string_view what);

}  // namespace varve::faults

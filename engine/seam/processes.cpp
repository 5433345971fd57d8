#include "engine/seam/processes.h"

#include <array>

namespace varve {

std::string to_string(ExitStatus status) {
  if (status.signal == 0) return fmt::format("exit code {}", status.code);
  static constexpr std::array kNames = {"SIGHUP",  "SIGINT",  "SIGQUIT", "SIGILL",  "SIGTRAP",
                                        "SIGABRT", "SIGBUS",  "SIGFPE",  "SIGKILL", "SIGUSR1",
                                        "SIGSEGV", "SIGUSR2", "SIGPIPE", "SIGALRM", "SIGTERM"};
  const auto index = static_cast<size_t>(status.signal - 1);
  if (index >= kNames.size()) return fmt::format("signal {}", status.signal);
  return fmt::format("signal {} ({})", status.signal, kNames[index]);
}

}  // namespace varve

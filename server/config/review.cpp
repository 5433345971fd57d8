// Tells the user, once, what varve makes of Strata's settings.
#include <fmt/ranges.h>

#include "engine/seam/log_text.h"
#include "server/api/access.h"
#include "server/config/settings.h"

namespace varve::config {
namespace {

// "a, b (why)", for each reason.
std::vector<std::string> lines_of(const NamesByReason& settings) {
  std::vector<std::string> lines;
  for (const auto& [reason, names] : settings) {
    lines.push_back(fmt::format("{} ({})", fmt::join(names, ", "), reason));
  }
  return lines;
}

// Older versions of Strata serve the whole network without a key.
void keep_to_loopback(Runtime& runtime, Settings& settings) {
  ServerOptions& server = settings.options.server;
  if (!settings.has_strata_file || server.host != settings.strata_host) return;
  const Status exposure = api::check_exposure(server);
  if (exposure.ok()) return;
  runtime.log(LogLevel::warning, "host_restricted",
              "serving this machine only: " + exposure.error().message);
  server.host = ServerOptions().host;
}

}  // namespace

Status review(Runtime& runtime, Settings& settings) {
  for (const std::string& line : lines_of(settings.ignored)) {
    runtime.log(LogLevel::info, "option_ignored", "no effect: " + line);
  }
  if (!settings.refused.empty()) {
    return make_error(
        ErrorCode::unsupported, "varve would not answer as these ask, so remove or change them: {}",
        escape_for_log(fmt::format("{}", fmt::join(lines_of(settings.refused), "; "))));
  }
  if (!settings.strata_kv.empty() && settings.options.engine.kv == ops::KvType::int8) {
    runtime.log(LogLevel::info, "option_replaced",
                fmt::format("--kv {} becomes int8, which is more exact and takes more memory",
                            settings.strata_kv),
                {{"option", "kv"}});
  }
  keep_to_loopback(runtime, settings);
  return {};
}

}  // namespace varve::config

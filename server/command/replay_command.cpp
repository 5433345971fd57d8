#include <nlohmann/json.hpp>

#include "engine/runtime/log_text.h"
#include "engine/runtime/real/real_runtime.h"
#include "server/command/commands.h"
#include "server/recorder/replay.h"

namespace varve {
namespace {

using Json = nlohmann::ordered_json;
using recorder::Recording;
using recorder::ReplayResult;

constexpr uint64_t kMaxRecordingBytes = 64 * kMiB;

Result<Recording> load(const std::string& path) {
  const std::unique_ptr<Runtime> runtime = make_thread_runtime();
  VARVE_ASSIGN(const std::string text, read_file(runtime->files(), path, kMaxRecordingBytes));
  Result<Recording> recording = recorder::read_recording(text);
  if (!recording.ok()) return recording.error().within(path);
  return recording;
}

void print_json(const Recording& recording, const ReplayResult& result) {
  Json json = {{"events", result.events},
               {"decisions", result.decisions},
               {"matched", result.matched},
               {"first_divergence", nullptr},
               {"incidents", Json::array()},
               {"damage", recording.damage.empty() ? Json() : Json(recording.damage)}};
  if (const auto& divergence = result.divergence) {
    json["first_divergence"] = {{"event_number", divergence->event_number},
                                {"time_s", to_seconds(divergence->when)},
                                {"event", Json::parse(divergence->event)},
                                {"recorded", Json::parse(divergence->recorded)},
                                {"replayed", Json::parse(divergence->replayed)}};
  }
  for (const supervisor::Failure& failure : result.incidents) {
    json["incidents"].push_back({{"time_s", to_seconds(failure.time - result.start)},
                                 {"kind", to_string(failure.kind)},
                                 {"message", failure.text}});
  }
  fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

// A recording comes from somebody else, so its text must not drive the terminal.
void say(const std::string& line) { fmt::print("{}\n", escape_for_log(line)); }

void print_text(const Recording& recording, const ReplayResult& result) {
  const recorder::Header& header = recording.header;
  say(fmt::format("varve {} on {}: {} events over {:.1f} s", header.varve,
                  header.device.empty() ? "no device yet" : header.device, result.events,
                  to_seconds(result.span)));
  if (!recording.damage.empty()) say("Read only as far as " + recording.damage);
  for (const supervisor::Failure& failure : result.incidents) {
    say(fmt::format("At {:.3f} s, {}: {}", to_seconds(failure.time - result.start),
                    to_string(failure.kind), failure.text));
  }
  say(fmt::format("{} of the server's {} decisions were made again.", result.matched,
                  result.decisions));
  if (const auto& divergence = result.divergence) {
    say(
        fmt::format("The first difference is at event {}, at {:.3f} s. What would have followed "
                    "it was not recorded.",
                    divergence->event_number, to_seconds(divergence->when)));
    say("  event:    " + divergence->event);
    say("  recorded: " + divergence->recorded);
    say("  replayed: " + divergence->replayed);
  }
}

}  // namespace

int replay_command(const Arguments& arguments) {
  std::string path;
  std::vector<std::string> assignments;
  bool json = false;
  CommandLine line("replay",
                   "Makes a recording's decisions again, and names the first that differs.");
  line.value("RECORDING", path, "An incident file or a flight recording.",
             CommandLine::Presence::required);
  line.values("--set", assignments, "KEY=VALUE: replay with this option changed. Repeatable.");
  line.flag("--json", json, "Print one JSON object.");
  if (const std::optional<int> status = line.parse(arguments)) return *status;

  const Result<Recording> recording = load(path);
  if (!recording.ok()) return report_failure(recording.error());
  std::optional<supervisor::Policy> policy;
  if (!assignments.empty()) {
    const Result<supervisor::Policy> changed = recorder::changed_policy(*recording, assignments);
    if (!changed.ok()) return report_failure(changed.error());
    policy = *changed;
  }
  const ReplayResult result = recorder::replay(*recording, policy);
  (json ? print_json : print_text)(*recording, result);
  return result.divergence ? kExitCheckFailed : kExitOk;
}

}  // namespace varve

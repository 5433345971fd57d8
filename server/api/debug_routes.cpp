#include "server/api/routes.h"

#include <algorithm>

#include "server/api/errors.h"
#include "server/api/occupancy.h"
#include "server/api/status_json.h"
#include "server/recorder/recording_timeline.h"
#include "server/recorder/report.h"

namespace varve::api {
namespace {

constexpr uint64_t kMostIncidentBytes = 64 * kMiB;

using Render = std::function<http::Response(const std::string& bytes, const recorder::Recording&)>;

// The first files that this server wrote from `unix_s` on, and then what is in memory.
std::vector<std::string> recordings_since(Service& service, int64_t unix_s, std::string latest) {
  std::vector<std::string> found;
  FileSystem& files = service.runtime.files();
  for (const recorder::RecordingFile& entry : service.recorder.incidents().entries(files)) {
    if (entry.port != service.options.server.port || entry.unix_time_ms / 1000 < unix_s) continue;
    Result<std::string> bytes = read_file(files, entry.path, kMostIncidentBytes);
    if (bytes.ok()) found.push_back(*std::move(bytes));
    // An earlier incident of the same second may have a file of its own.
    if (entry.unix_time_ms / 1000 > unix_s) break;
  }
  found.push_back(std::move(latest));
  return found;
}

// From the recording of ?incident=ID, or else from that of the present.
http::Response render_recording(Service& service, const http::Request& request,
                                const Render& render) {
  if (service.drawing_timeline) {
    return error_response({503, "overloaded_error", "another recording is being read"});
  }
  const Occupancy turn(service.drawing_timeline);
  http::Response response = error_response({404, "not_found", "that incident is not kept"});
  std::optional<Instant> time;
  if (const std::optional<std::string_view> id = request.parameter("incident")) {
    for (const supervisor::Failure& failure : service.supervisor.activity().failures) {
      if (std::to_string(incident_id(service, failure)) == id) time = failure.time;
    }
    if (!time) return response;
  }
  const int64_t unix_s = time ? unix_seconds(service, *time) : 0;
  const std::string latest = service.recorder.contents();
  service.runtime.offload("a recording", [&] {
    for (const std::string& bytes :
         time ? recordings_since(service, unix_s, latest) : std::vector{latest}) {
      const Result<recorder::Recording> recording = recorder::read_recording(bytes);
      if (!recording.ok()) {
        response = error_response({500, "server_error", recording.error().message});
      } else if (!time || (recording->start <= *time && *time <= recording->end)) {
        response = render(bytes, *recording);
        return;
      }
    }
  });
  return response;
}

}  // namespace

http::Response get_recording(Service& service, const http::Request& /*request*/) {
  return {.content_type = "application/gzip",
          .body = service.recorder.contents(),
          .headers = {{"Content-Disposition", "attachment; filename=varve-recording.jsonl.gz"}}};
}

http::Response get_timeline(Service& service, const http::Request& request) {
  const auto draw = [](const std::string& /*bytes*/, const recorder::Recording& recording) {
    return http::Response{.content_type = "text/html; charset=utf-8",
                          .body = to_html(timeline::timeline_of(recording))};
  };
  return render_recording(service, request, draw);
}

// `varve doctor` would open the devices, which only an engine does here.
http::Response get_report(Service& service, const http::Request& request) {
  const supervisor::Health health = service.supervisor.health();
  const MemoryReading ram = service.runtime.read_memory();
  recorder::Report report{
      .findings = fmt::format("status   {}: {}\ndevice   {}\nRAM      {} of {} MiB available\n",
                              health.status, health.detail, service.supervisor.engine().device,
                              ram.available_bytes / kMiB, ram.total_bytes / kMiB),
      .home = service.runtime.environment("HOME").value_or("")};
  const auto write = [&](const std::string& bytes, const recorder::Recording& /*recording*/) {
    report.recording = bytes;
    report.log = recorder::read_kept_log(service.runtime.files(), service.options.server.state_dir);
    return http::Response{
        .content_type = "text/markdown; charset=utf-8",
        .body = to_markdown(report),
        .headers = {{"Content-Disposition", "attachment; filename=varve-report.md"}}};
  };
  return render_recording(service, request, write);
}

}  // namespace varve::api

#include "server/recorder/recorder.h"

#include "server/supervisor/decide.h"

namespace varve::recorder {
namespace {

constexpr Duration kRetryAfter = 60s;

}  // namespace

Recorder::Recorder(Runtime& runtime, Header header, const ServerOptions& options,
                   size_t segment_bytes)
    : runtime_(runtime),
      header_(std::move(header)),
      port_(options.port),
      segment_bytes_(segment_bytes),
      current_(to_line(supervisor::State{.policy = supervisor::make_policy(options)})),
      on_disk_(!options.state_dir.empty()),
      flights_{options.state_dir + "/recordings", kFlightsKept},
      incidents_{options.state_dir + "/incidents", kIncidentsKept, true},
      flight_path_(flights_.path(runtime.unix_time_ms(), port_, "flight")),
      monitor_(runtime.make_monitor()) {}

Recorder::~Recorder() {
  MonitorLock lock(*monitor_);
  closed_ = true;
  monitor_->notify_all();
}

Status Recorder::start() {
  if (!on_disk_) return {};
  VARVE_ASSIGN(writer_, runtime_.spawn("recorder", [this] { flush_until_closed(); }));
  return {};
}

void Recorder::record(const supervisor::Event& event,
                      const std::vector<supervisor::Decision>& decisions,
                      const supervisor::State& state) {
  current_ += to_line(event, decisions);
  if (current_.size() >= segment_bytes_) {
    previous_ = std::exchange(current_, to_line(state));
    flight_.reset();
  }
  if (const auto* ready = std::get_if<wire::Ready>(&event.what)) header_.device = ready->device;
  for (const supervisor::Decision& decision : decisions) {
    if (const auto* incident = std::get_if<supervisor::decision::Incident>(&decision)) {
      pending_incident_ = incident->failure.kind;
    }
  }
  if (std::exchange(pending_, true)) return;
  MonitorLock lock(*monitor_);
  monitor_->notify_all();
}

std::string Recorder::contents() const {
  Header header = header_;
  header.unix_time_ms = runtime_.unix_time_ms();
  header.memory = runtime_.read_memory();
  return to_line(header) + previous_ + current_;
}

void Recorder::flush_until_closed() {
  while (true) {
    {
      MonitorLock lock(*monitor_);
      lock.wait_until(Wait::idle("something to record"), [&] { return pending_ || closed_; });
      if (lock.wait_until(runtime_.within(kFlushDelay, "more to record"),
                          [&] { return closed_; })) {
        return;
      }
    }
    flush();
  }
}

void Recorder::flush() {
  if (!on_disk_ || !std::exchange(pending_, false)) return;
  if (const auto kind = std::exchange(pending_incident_, std::nullopt)) {
    if (const Status written = write_incident(*kind); !written.ok()) {
      runtime_.log(LogLevel::warning, written.error().within("no incident file").message);
    }
  }
  if (runtime_.now() < retry_at_) return;
  if (const Status written = update_flight_file(); !written.ok()) {
    flight_.reset();
    retry_at_ = runtime_.now() + kRetryAfter;
    runtime_.log(LogLevel::warning,
                 written.error().within("the recording is in memory only for now").message);
  }
}

Status Recorder::update_flight_file() {
  if (flight_) {
    const std::string_view news = std::string_view(current_).substr(current_written_);
    VARVE_TRY(flight_->write_at(flight_bytes_, bytes_of(news)));
    flight_bytes_ += news.size();
  } else {
    const std::string whole = contents();
    VARVE_ASSIGN(flight_, flights_.put(runtime_.files(), flight_path_, whole));
    flight_bytes_ = whole.size();
  }
  current_written_ = current_.size();
  return {};
}

Status Recorder::write_incident(supervisor::FailureKind kind) {
  const std::string path = incidents_.path(runtime_.unix_time_ms(), port_, to_string(kind));
  VARVE_TRY(incidents_.put(runtime_.files(), path, contents()));
  const MemoryReading memory = runtime_.read_memory();
  runtime_.log(LogLevel::info,
               fmt::format("{} of {} MiB of RAM are available. The incident was saved, without any "
                           "text or token; to examine it, run: varve replay {}",
                           memory.available_bytes / kMiB, memory.total_bytes / kMiB, path));
  return {};
}

}  // namespace varve::recorder

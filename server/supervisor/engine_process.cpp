#include "server/supervisor/engine_process.h"

#include "engine/protocol/codec.h"
#include "engine/seam/exceptions.h"

namespace varve::supervisor {

EngineProcess::EngineProcess(Runtime& runtime, Duration send_timeout, Callbacks callbacks)
    : runtime_(runtime),
      send_timeout_(send_timeout),
      callbacks_(std::move(callbacks)),
      monitor_(runtime.make_monitor()) {}

Status EngineProcess::start(const ChildSpec& spec) {
  // The child comes last: with no reader, nobody would know when it has gone.
  VARVE_ASSIGN(writer_, runtime_.spawn("engine writer", [this] { write_frames(); }));
  VARVE_ASSIGN(reader_, runtime_.spawn("engine reader", [this] { read_until_exit(); }));
  VARVE_ASSIGN(child_, runtime_.start_child(spec));
  MonitorLock lock(*monitor_);
  monitor_->notify_all();
  return {};
}

EngineProcess::~EngineProcess() {
  abandoned_ = true;
  if (child_) kill();
  MonitorLock lock(*monitor_);
  link_closed_ = true;
  monitor_->notify_all();
}

void EngineProcess::send(const wire::ToEngine& message) {
  Frame frame{.bytes = wire::encode(message)};
  if (const auto* submit = std::get_if<wire::Submit>(&message)) frame.submits = submit->id;
  MonitorLock lock(*monitor_);
  outbox_.push_back(std::move(frame));
  monitor_->notify_all();
}

void EngineProcess::cancel(wire::RequestId id) {
  if (std::erase_if(outbox_, [&](const Frame& frame) { return frame.submits == id; }) == 0) {
    send(wire::Cancel{id});
  }
}

void EngineProcess::kill() {
  child_->kill();
  close_link();  // its end may stay open for as long as a driver holds the process
}

void EngineProcess::close_link() {
  child_->link().shutdown();
  MonitorLock lock(*monitor_);
  link_closed_ = true;
  monitor_->notify_all();
}

void EngineProcess::read_until_exit() {
  {
    MonitorLock lock(*monitor_);
    lock.wait_until(Wait::idle("the engine's start"), [&] { return child_ || abandoned_; });
  }
  if (abandoned_) return;
  wire::Decoder<wire::FromEngine> decoder;
  const Status lost = catch_exceptions([&]() -> Status {
    while (true) {
      VARVE_ASSIGN(wire::FromEngine message,
                   decoder.read(child_->link(), Wait::idle("a message from the engine")));
      if (abandoned_) return {};
      callbacks_.message(std::move(message));
    }
  });
  if (abandoned_) return;
  callbacks_.link_lost(lost.error());
  close_link();
  while (!abandoned_) {
    const Result<ExitStatus> status =
        child_->wait_for_exit(runtime_.within(1s, "the engine to exit"));
    if (!status.ok() || abandoned_) continue;
    callbacks_.exited(*status);
    return;
  }
}

std::optional<EngineProcess::Frame> EngineProcess::next_frame() {
  MonitorLock lock(*monitor_);
  lock.wait_until(Wait::idle("a message for the engine"),
                  [&] { return link_closed_ || !outbox_.empty(); });
  if (link_closed_) return std::nullopt;
  Frame frame = std::move(outbox_.front());
  outbox_.pop_front();
  return frame;
}

void EngineProcess::write_frames() {
  while (const std::optional<Frame> frame = next_frame()) {
    const Status written = write_all(child_->link(), bytes_of(frame->bytes),
                                     runtime_.within(send_timeout_, "the engine to read its link"));
    if (written.ok()) continue;
    // A closed link is the reader's to report, after the engine's last words.
    if (!written.is(ErrorCode::closed) && !link_closed_) callbacks_.link_lost(written.error());
    return;
  }
}

}  // namespace varve::supervisor

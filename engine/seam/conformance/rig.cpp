#include "engine/seam/conformance/rig.h"

namespace varve::conformance {

void need(const Status& status) {
  if (!status.ok()) throw CheckFailed(status.error());
}

void expect(bool holds, std::string_view otherwise) {
  if (!holds) throw CheckFailed({ErrorCode::device_failed, std::string(otherwise)});
}

void expect_error(const Status& status, ErrorCode code, std::string_view words) {
  expect(!status.ok(), fmt::format("expected {}, but the call succeeded", to_string(code)));
  const Error& error = status.error();
  expect(error.code == code && error.message.find(words) != std::string::npos,
         fmt::format("expected {} with '{}', but got {}: {}", to_string(code), words,
                     to_string(error.code), error.message));
}

std::vector<std::byte> pattern(uint64_t count, uint64_t salt) {
  std::vector<std::byte> bytes(count);
  for (uint64_t index = 0; index < count; ++index) {
    bytes[index] = static_cast<std::byte>(1 + (index + salt * 37) % 251);
  }
  return bytes;
}

Lane::Lane(Runtime& runtime, Device& device)
    : runtime_(runtime),
      stream_(need(device.create_stream("check"))),
      event_(need(device.create_event())) {}

void Lane::submit(std::initializer_list<decltype(Operation::work)> works, Label label) {
  for (const auto& work : works) need(stream_->submit({work, label}));
}

Event& Lane::mark() {
  need(stream_->record(*event_));
  return *event_;
}

Status Lane::finish(Duration limit) {
  VARVE_TRY(stream_->record(*event_));
  return event_->wait(runtime_.within(limit, "the stream's end"));
}

Rig::Rig(const Subject& subject)
    : subject_(subject),
      device_(need(subject.devices.open(subject.request))),
      cpu_(need(subject.devices.open({.kind = DeviceKind::cpu, .threads = 2}))) {}

void Rig::drain() {
  device_->abort_waits();
  cpu_->abort_waits();
  for (const auto& lane : lanes_) (void)lane->finish();
}

Out<std::byte> Rig::keep(Result<std::unique_ptr<Buffer>> buffer) {
  return buffers_.emplace_back(need(std::move(buffer)))->region();
}

std::span<std::byte> Rig::pageable(uint64_t bytes) {
  return mappings_.emplace_back(need(runtime().allocate(bytes)))->bytes();
}

Flag Rig::flag() {
  const Flag flag = {allocate<uint32_t>(MemoryKind::pinned, 1).data};
  device_->set_flag(flag, 0);
  return flag;
}

Lane& Rig::lane(Device& on) { return *lanes_.emplace_back(std::make_unique<Lane>(runtime(), on)); }

Event& Rig::event() { return *events_.emplace_back(need(device_->create_event())); }

Graph& Rig::graph(const std::vector<Operation>& operations) {
  return *graphs_.emplace_back(need(device_->create_graph(operations)));
}

}  // namespace varve::conformance

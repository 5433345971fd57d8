#pragma once

#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <vector>

#include "engine/seam/conformance/device_checks.h"

namespace varve::conformance {

// For what must happen. Long, since the machine may be busy.
inline constexpr Duration kPatience = 20s;
// For what must not.
inline constexpr Duration kGlance = 30ms;

// Ends a check; run_check turns it back into a Status.
struct CheckFailed : std::runtime_error {
  explicit CheckFailed(const Error& error) : std::runtime_error(error.message), code(error.code) {}
  ErrorCode code;
};

void need(const Status& status);
template <class T>
T need(Result<T> result) {
  need(result.status());
  return *std::move(result);
}
void expect(bool holds, std::string_view otherwise);
// `status` has this code, and `words` in its message.
void expect_error(const Status& status, ErrorCode code, std::string_view words = "");

// `count` bytes, no two neighbours alike, that differ with `salt`.
std::vector<std::byte> pattern(uint64_t count, uint64_t salt);

// A stream with an event of its own.
class Lane {
 public:
  Lane(Runtime& runtime, Device& device);

  Stream& stream() { return *stream_; }
  void submit(std::initializer_list<decltype(Operation::work)> works, Label label = {"check"});
  // Records the event after what was submitted so far.
  Event& mark();
  // Marks, and waits.
  Status finish(Duration limit = kPatience);

 private:
  Runtime& runtime_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> event_;
};

// Owns what a check makes, so that it all outlives the work even if the check ends early.
// Some drivers make an allocation wait for running kernels: allocate before holding a stream.
class Rig {
 public:
  explicit Rig(const Subject& subject);
  // Releases and waits for whatever is still queued.
  void drain();

  const Subject& subject() const { return subject_; }
  Runtime& runtime() const { return subject_.runtime; }
  Device& device() { return *device_; }
  Device& cpu() { return *cpu_; }
  Wait patiently() const { return runtime().within(kPatience, "the device"); }
  Wait briefly() const { return runtime().within(kGlance, "a glance"); }

  Out<std::byte> keep(Result<std::unique_ptr<Buffer>> buffer);
  template <class T = std::byte>
  Out<T> allocate(MemoryKind kind, uint64_t count) {
    return keep(device_->allocate(kind, count * sizeof(T), "check")).template as<T>();
  }
  template <class T>
  Out<T> pinned(const std::vector<T>& values) {
    const Out<T> region = allocate<T>(MemoryKind::pinned, values.size());
    device_->write(region, values);
    return region;
  }
  template <class T>
  std::vector<T> read(Out<T> region) {
    std::vector<T> values(region.count);
    device_->read(region, values);
    return values;
  }
  std::span<std::byte> pageable(uint64_t bytes);
  Flag flag();  // at 0
  Lane& lane() { return lane(*device_); }
  Lane& lane(Device& on);
  Event& event();
  Graph& graph(const std::vector<Operation>& operations);

 private:
  const Subject& subject_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Device> cpu_;
  std::vector<std::unique_ptr<Mapping>> mappings_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  std::vector<std::unique_ptr<Graph>> graphs_;
  std::vector<std::unique_ptr<Event>> events_;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

std::vector<DeviceCheck> memory_checks();
std::vector<DeviceCheck> stream_checks();
std::vector<DeviceCheck> hand_over_checks();

}  // namespace varve::conformance

#pragma once

#include <memory>
#include <vector>

#include "engine/seam/device.h"

namespace varve::kernel_checks {

// Runs kernels on data from the host. It keeps the first failure and skips what follows, so the
// caller checks status() once, at the end. Buffers last as long as it does.
class Workbench {
 public:
  Workbench(Device& device, Instant deadline);

  template <class T>
  Out<T> upload(const std::vector<T>& values) {
    return upload_bytes(std::as_bytes(std::span(values))).template as<T>();
  }
  // Every bit is set, which is NaN in every float format.
  template <class T>
  Out<T> poisoned(uint64_t count) {
    return upload(std::vector<std::byte>(count * sizeof(T), std::byte{0xFF})).template as<T>();
  }
  template <class T>
  std::vector<T> download(Out<T> region) {
    std::vector<T> values(region.count);
    download_bytes(region.bytes(), std::as_writable_bytes(std::span(values)));
    return values;
  }
  void run(const ops::Kernel& kernel);
  void run_as_graph(std::span<const Operation> operations);
  Flag new_flag(uint32_t value);
  uint32_t read(Flag flag) { return status_.ok() ? device_.read_flag(flag) : 0; }

  const Status& status() const { return status_; }

 private:
  Status start();
  Result<Out<std::byte>> allocate(MemoryKind kind, uint64_t bytes);
  Status finish(const Operation& operation);
  Status finish_graph(std::span<const Operation> operations);
  Out<std::byte> upload_bytes(std::span<const std::byte> bytes);
  void download_bytes(In<std::byte> region, std::span<std::byte> into);

  Device& device_;
  Instant deadline_;
  std::vector<std::unique_ptr<Buffer>> buffers_;
  Out<std::byte> staging_;
  std::unique_ptr<Stream> stream_;
  std::unique_ptr<Event> done_;
  Status status_;
};

}  // namespace varve::kernel_checks

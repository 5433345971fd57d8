#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "kernels/gpu/platform.h"
#include "kernels/gpu_shared_memory.h"
#include "kernels/region.h"

namespace varve::gpu {

// What launches need to know of the card.
struct Card {
  int32_t multiprocessors = 0;
  bool copies_in_background = false;          // see start_copy()
  bool overlaps_launches = false;             // see follow_previous()
  uint32_t shared_bytes = kLeastSharedBytes;  // the most that a block can have
};

struct Grid {
  dim3 blocks;
  uint32_t threads = 0;
  uint32_t shared_bytes = 0;  // dynamic; 64 KiB fit on every card
};

VARVE_PORTABLE constexpr uint32_t divide_up(uint64_t value, uint64_t divisor) {
  return static_cast<uint32_t>((value + divisor - 1) / divisor);
}

// Takes a part off the front of some scratch memory, and leaves the rest aligned.
inline Out<std::byte> carve(Out<std::byte>& rest, uint64_t bytes) {
  const Out<std::byte> part = rest.first(bytes);
  const uint64_t padded = (bytes + 255) / 256 * 256;
  rest = rest.slice(padded, rest.count - padded);
  return part;
}

struct Raise {
  uint32_t* flag = nullptr;  // null for no raise
  uint32_t value = 0;
};

// Puts kernels on a stream, for operations that check_gpu_limits() has passed. It keeps the
// first failure and skips what follows, so that the caller checks once.
class Launcher {
 public:
  Launcher(cudaStream_t stream, const Card& card) : stream_(stream), card_(card) {}

  // One that launches nothing and only counts, which needs no GPU.
  static Launcher counting(const Card& card) {
    Launcher launcher(nullptr, card);
    launcher.error_ = cudaErrorNotReady;
    return launcher;
  }

  // An empty grid is no work.
  template <class... Parameters>
  void run(void (*kernel)(Parameters...), const Grid& grid,
           std::type_identity_t<Parameters>... arguments) {
    void* addresses[] = {&arguments...};
    launch(reinterpret_cast<const void*>(kernel), grid, addresses);
  }

  // A flag to be raised before the next kernel does its work. A kernel that has a block to spare
  // takes the raise along; before any other, and in flush_raise(), it gets a launch of its own.
  void raise_first(Raise raise) {
    flush_raise();
    raise_ = raise;
  }
  Raise take_raise() { return std::exchange(raise_, {}); }
  void flush_raise();

  const Card& card() const { return card_; }
  cudaError_t error() const { return error_; }
  int32_t launches() const { return launches_; }

 private:
  void launch(const void* kernel, const Grid& grid, void** arguments);

  cudaStream_t stream_;
  Card card_;
  Raise raise_;
  int32_t launches_ = 0;
  cudaError_t error_ = cudaSuccess;
};

}  // namespace varve::gpu

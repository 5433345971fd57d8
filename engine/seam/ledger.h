#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "engine/seam/device.h"

namespace varve {

// The account of one kind of memory. Bytes are reserved here before they are allocated.
class Ledger {
 public:
  // Gives its bytes back when destroyed.
  class Reservation {
   public:
    Reservation() = default;
    Reservation(Reservation&& other) noexcept { *this = std::move(other); }
    Reservation& operator=(Reservation&& other) noexcept;
    ~Reservation();

   private:
    friend class Ledger;
    Ledger* ledger_ = nullptr;
    std::string_view purpose_;
    uint64_t bytes_ = 0;
  };

  // `name` is for messages: "VRAM", "RAM".
  Ledger(std::string_view name, uint64_t capacity_bytes);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  // `purpose` is a literal. out_of_memory gives the figures.
  Result<Reservation> reserve(uint64_t bytes, std::string_view purpose);

  uint64_t used_bytes() const;
  uint64_t free_bytes() const { return capacity_bytes_ - used_bytes(); }
  // "VRAM: kv 512 MiB, weights 8100 MiB, of 11500 MiB"
  std::string summary() const;

 private:
  std::string_view name_;
  uint64_t capacity_bytes_;
  std::map<std::string_view, uint64_t> used_by_purpose_;
};

// A buffer, and its entry in a ledger.
struct Allocation {
  Ledger::Reservation reservation;
  std::unique_ptr<Buffer> buffer;

  Out<std::byte> region() const { return buffer ? buffer->region() : Out<std::byte>(); }
};

// No bytes give an empty Allocation.
Result<Allocation> allocate(Ledger& ledger, Device& device, MemoryKind kind, uint64_t bytes,
                            std::string_view purpose);

// Rounded up: "512 MiB".
std::string mib_text(uint64_t bytes);

}  // namespace varve

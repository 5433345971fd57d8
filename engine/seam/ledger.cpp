#include "engine/seam/ledger.h"

#include <utility>

namespace varve {

Ledger::Reservation& Ledger::Reservation::operator=(Reservation&& other) noexcept {
  std::swap(ledger_, other.ledger_);
  std::swap(purpose_, other.purpose_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Ledger::Reservation::~Reservation() {
  if (ledger_ != nullptr) ledger_->used_by_purpose_[purpose_] -= bytes_;
}

Ledger::Ledger(std::string_view name, uint64_t capacity_bytes)
    : name_(name), capacity_bytes_(capacity_bytes) {}

Result<Ledger::Reservation> Ledger::reserve(uint64_t bytes, std::string_view purpose) {
  if (bytes > free_bytes()) {
    return make_error(ErrorCode::out_of_memory, "no room for {} of {} ({})", mib_text(bytes),
                      purpose, summary());
  }
  used_by_purpose_[purpose] += bytes;
  Reservation reservation;
  reservation.ledger_ = this;
  reservation.purpose_ = purpose;
  reservation.bytes_ = bytes;
  return reservation;
}

uint64_t Ledger::used_bytes() const {
  uint64_t total = 0;
  for (const auto& [purpose, bytes] : used_by_purpose_) total += bytes;
  return total;
}

std::string Ledger::summary() const {
  std::string entries;
  for (const auto& [purpose, bytes] : used_by_purpose_) {
    if (bytes > 0) entries += fmt::format("{} {}, ", purpose, mib_text(bytes));
  }
  return fmt::format("{}: {}of {}", name_, entries.empty() ? "none " : entries,
                     mib_text(capacity_bytes_));
}

Result<Allocation> allocate(Ledger& ledger, Device& device, MemoryKind kind, uint64_t bytes,
                            std::string_view purpose) {
  Allocation allocation;
  if (bytes == 0) return allocation;
  VARVE_ASSIGN(allocation.reservation, ledger.reserve(bytes, purpose));
  VARVE_ASSIGN(allocation.buffer, device.allocate(kind, bytes, purpose));
  return allocation;
}

std::string mib_text(uint64_t bytes) { return fmt::format("{} MiB", (bytes + kMiB - 1) / kMiB); }

}  // namespace varve

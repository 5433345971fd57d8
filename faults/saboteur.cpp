#include "faults/saboteur.h"

#include <algorithm>
#include <array>
#include <limits>

namespace varve::faults {
namespace {

enum Word { released_holds, never_raised, not_a_number, word_count };

constexpr Duration kNoLimit = 1000h;

}  // namespace

Result<std::unique_ptr<Saboteur>> Saboteur::create(Runtime& runtime, Device& device) {
  VARVE_ASSIGN(auto words, device.allocate(MemoryKind::pinned, word_count * 4, "faults"));
  const std::array nan = {std::numeric_limits<float>::quiet_NaN()};
  device.write(words->region().as<float>().slice(not_a_number, 1), std::span<const float>(nan));
  auto saboteur = std::make_unique<Saboteur>(runtime, device, std::move(words));
  device.set_flag(saboteur->flag(released_holds), 0);
  device.set_flag(saboteur->flag(never_raised), 0);
  VARVE_ASSIGN(saboteur->releaser_,
               runtime.spawn("faults", [self = saboteur.get()] { self->release_holds(); }));
  return saboteur;
}

Saboteur::Saboteur(Runtime& runtime, Device& device, std::unique_ptr<Buffer> words)
    : runtime_(runtime),
      device_(device),
      words_(std::move(words)),
      monitor_(runtime.make_monitor()) {}

Saboteur::~Saboteur() {
  const MonitorLock lock(*monitor_);
  closing_ = true;
  monitor_->notify_all();
}

Status Saboteur::hold(Stream& stream, Duration delay, const Label& place) {
  {
    const MonitorLock lock(*monitor_);
    const Instant now = runtime_.now();
    releases_.push_back(std::max(now, releases_.empty() ? now : releases_.back()) + delay);
    monitor_->notify_all();
  }
  return stream.submit({ops::AwaitFlag{flag(released_holds), ++holds_, kNoLimit}, place});
}

Status Saboteur::hold_for_ever(Stream& stream, const Label& place) {
  return stream.submit({ops::AwaitFlag{flag(never_raised), 1, kNoLimit}, place});
}

Status Saboteur::fail(Stream& stream, const Label& place) {
  return stream.submit({ops::AwaitFlag{flag(never_raised), 1, 1us}, place});
}

Status Saboteur::write_nan(Stream& stream, In<float> target, const Label& place) {
  const Out<float> first{const_cast<float*>(target.data), 1};
  const In<float> nan = words_->region().as<float>().slice(not_a_number, 1);
  return stream.submit({ops::Copy{nan.bytes(), first.bytes()}, place});
}

void Saboteur::release_holds() {
  MonitorLock lock(*monitor_);
  for (uint32_t released = 1;; ++released) {
    lock.wait_until(Wait::idle("a hold"), [&] { return closing_ || !releases_.empty(); });
    if (closing_) return;
    if (lock.wait_until({"the end of a hold", releases_.front()}, [&] { return closing_; })) return;
    releases_.pop_front();
    device_.set_flag(flag(released_holds), released);
  }
}

}  // namespace varve::faults

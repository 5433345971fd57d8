#include "sim/runtime/tasks.h"

#include "sim/runtime/fiber.h"

namespace varve::sim {
namespace {

constexpr double kSpuriousWakeChance = 0.01;

class SimTask final : public Task {
 public:
  explicit SimTask(std::shared_ptr<Fiber> fiber) : fiber_(std::move(fiber)) {}

  ~SimTask() override {
    while (!fiber_->finished) {
      fiber_->process.block_noexcept(fiber_->joiners, Wait::idle(fiber_->name));
    }
  }

  Status join(Wait wait) override {
    Process& process = fiber_->process;
    process.enter_wait("join");
    if (process.wait_until(fiber_->joiners, wait, [&] { return fiber_->finished; })) return {};
    return wait_expired(wait);
  }

  bool finished() const noexcept override {
    fiber_->process.enter_noexcept("finished");
    return fiber_->finished;
  }

 private:
  std::shared_ptr<Fiber> fiber_;
};

class SimMonitor final : public Monitor {
 public:
  explicit SimMonitor(Process& process) : process_(process) {}

  void lock() noexcept override {
    process_.enter_noexcept("lock");
    acquire();
  }

  void unlock() noexcept override {
    if (!process_.alive()) return;
    Fiber& task = process_.current_task();
    VARVE_CHECK(owner_ == &task);
    owner_ = nullptr;
    --task.locks_held;
    lockers_.wake_all();
  }

  bool wait(Wait wait) override {
    process_.enter("monitor wait");
    const bool expired = wait.deadline <= process_.scheduler().now();
    if (!expired && process_.current_task().random.chance(kSpuriousWakeChance)) return true;
    unlock();
    const bool woken = process_.block(sleepers_, wait);
    acquire();
    process_.enter("monitor wake");
    return woken;
  }

  void notify_all() noexcept override {
    if (process_.enter_noexcept("notify")) sleepers_.wake_all();
  }

 private:
  void acquire() noexcept {
    while (process_.alive() && owner_ != nullptr) {
      process_.block_noexcept(lockers_, Wait::idle("a lock"));
    }
    if (!process_.alive()) return;
    owner_ = &process_.current_task();
    ++owner_->locks_held;
  }

  Process& process_;
  Fiber* owner_ = nullptr;
  WaitQueue lockers_;
  WaitQueue sleepers_;
};

}  // namespace

std::unique_ptr<Task> make_task(Process& process, std::string name, std::function<void()> body) {
  return std::make_unique<SimTask>(process.spawn(std::move(name), std::move(body)));
}

std::unique_ptr<Monitor> make_monitor(Process& process) {
  return std::make_unique<SimMonitor>(process);
}

}  // namespace varve::sim

#pragma once

#include <boost/context/fiber.hpp>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sim/runtime/scheduler.h"

namespace varve::sim {

// Stacks with a guard page, kept for the next task because mapping one costs more than a task does.
class StackPool {
 public:
  StackPool() = default;
  StackPool(const StackPool&) = delete;
  StackPool& operator=(const StackPool&) = delete;
  ~StackPool();

  boost::context::stack_context take();
  void give_back(const boost::context::stack_context& stack) { free_.push_back(stack); }

 private:
  std::vector<boost::context::stack_context> free_;
};

// A function with a stack of its own.
class Coroutine {
 public:
  // `body` must not throw, and must have returned before the Coroutine is destroyed.
  Coroutine(StackPool& stacks, std::function<void()> body);

  // From outside: runs it until it yields or returns.
  void resume();
  // From inside.
  void yield();
  bool finished() const { return !inside_; }

 private:
  // The Itanium ABI's __cxa_eh_globals. It is per thread, but must follow the stack.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned int uncaught = 0;
  };
  struct StackBounds {
    const void* bottom = nullptr;
    size_t size = 0;
  };

  void swap_exception_state();

  boost::context::fiber inside_;
  boost::context::fiber outside_;
  ExceptionState exceptions_;
  StackBounds own_stack_;
  StackBounds outer_stack_;
};

// A task of a simulated process.
class Fiber {
 public:
  Fiber(Process& owner, std::string task_name, Random stream)
      : process(owner), name(std::move(task_name)), random(stream), priority(random.next()) {}

  Process& process;
  std::string name;
  Random random;
  uint64_t priority;
  std::optional<Coroutine> coroutine;
  bool finished = false;
  WaitQueue joiners;

  // While it is blocked.
  std::optional<Wait> wait;
  WaitQueue* queue = nullptr;
  std::optional<Scheduler::Timer> timer;
  bool timed_out = false;

  int locks_held = 0;
  uint64_t calls_since_blocking = 0;
};

}  // namespace varve::sim

// The CPU's kernels. An operation runs as phases, and each phase as disjoint shares, which the
// caller hands to its threads: nothing here starts a thread or allocates. routines.h has the inner
// loops, once for each instruction set.
#pragma once

#include <cstdint>
#include <string_view>

#include "kernels/ops/kernel.h"

namespace varve::cpu {

// Every instruction set gives the same bits. `scalar` is the reference for the others and the GPU.
enum class Isa { scalar, avx2, avx512 };

std::string_view to_string(Isa isa);
// The widest that this processor runs.
Isa best_isa();

// One of `count` disjoint parts of a phase. The result does not depend on `count`.
struct Share {
  int32_t index = 0;
  int32_t count = 1;
  // Divides `count`. Each of this many runs of consecutive shares tends to stay with one thread.
  int32_t threads = 1;
};

// A kernel runs as phases: all shares of one end before the next begins.
int32_t phase_count(const ops::Kernel& kernel);
// The most shares that are worth their overhead; any number gives the right result.
int32_t useful_shares(const ops::Kernel& kernel, int32_t phase);
void execute(const ops::Kernel& kernel, int32_t phase, Share share, Isa isa);

// All of it, on the calling thread.
void execute(const ops::Kernel& kernel, Isa isa);

}  // namespace varve::cpu

#pragma once

#include "kernels/cpu/routines.h"
#include "kernels/cpu/shares.h"

// What execute() dispatches to. An operation needs a run(); it overloads phases() if it has more
// than one, and shares() if a phase can be too small to be worth several threads.
namespace varve::cpu {

struct Task {
  int32_t phase;
  Share share;
  const Routines& routines;
};

template <class Op>
int32_t phases(const Op& /*op*/) {
  return 1;
}
template <class Op>
int32_t shares(const Op& /*op*/, int32_t /*phase*/) {
  return kMaxShares;
}
template <class Op>
void run(const Op& /*op*/, const Task& /*task*/) {
  __builtin_trap();
}

// dense.cpp
int32_t shares(const ops::Embed& op, int32_t phase);
void run(const ops::Embed& op, const Task& task);
int32_t shares(const ops::RmsNorm& op, int32_t phase);
void run(const ops::RmsNorm& op, const Task& task);
int32_t phases(const ops::MatMul& op);
int32_t shares(const ops::MatMul& op, int32_t phase);
void run(const ops::MatMul& op, const Task& task);
int32_t phases(const ops::GatedMatMul& op);
int32_t shares(const ops::GatedMatMul& op, int32_t phase);
void run(const ops::GatedMatMul& op, const Task& task);

// rope.cpp
int32_t shares(const ops::RopeAndStore& op, int32_t phase);
void run(const ops::RopeAndStore& op, const Task& task);

// attention.cpp
int32_t phases(const ops::Attention& op);
int32_t shares(const ops::Attention& op, int32_t phase);
void run(const ops::Attention& op, const Task& task);

// sampling.cpp
int32_t shares(const ops::Sample& op, int32_t phase);
void run(const ops::Sample& op, const Task& task);

// probes.cpp
void run(const ops::ReadProbe& op, const Task& task);
void run(const ops::MultiplyProbe& op, const Task& task);

}  // namespace varve::cpu

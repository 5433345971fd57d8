// Route and CombineExperts.
#include "kernels/gpu/select.cuh"
#include "kernels/gpu/transfer.h"
#include "kernels/math.h"
#include "kernels/ops/experts.h"

namespace varve::gpu {
namespace {

constexpr int kGroupThreads = ops::kMaxExperts;
constexpr int kThreads = 256;
// Up to this many rows, one block does all of a Route: a decode step pays for every launch.
constexpr int kFewRows = kGroupThreads / ops::kMaxExpertsUsed;

// By one warp, with kOwn experts to a lane. Lane i ends with choice i.
template <int kOwn>
VARVE_DEVICE ops::Choice choose(const ops::Route& op, int32_t row) {
  const int32_t lane = threadIdx.x % kWarp;
  uint32_t keys[kOwn];  // 0 once chosen
#pragma unroll
  for (int i = 0; i < kOwn; ++i) {
    const int32_t expert = i * kWarp + lane;
    const float logit =
        expert < op.experts ? op.logits.data[int64_t{row} * op.experts + expert] : 0;
    keys[i] = expert < op.experts ? ordered_bits(fmaxf(logit, -math::kInfinity)) : 0;
  }
  ops::Choice own;
  float largest = 0;
  float sum = 0;
  for (int32_t place = 0; place < op.used; ++place) {
    uint32_t key = 0;
    for (const uint32_t other : keys) key = max(key, other);
    key = reduce_warp(key, Max{});
    int32_t expert = ops::kMaxExperts;
#pragma unroll
    for (int i = kOwn - 1; i >= 0; --i) expert = keys[i] == key ? i * kWarp + lane : expert;
    expert = -reduce_warp(-expert, Max{});
#pragma unroll
    for (int i = 0; i < kOwn; ++i) keys[i] = i * kWarp + lane == expert ? 0 : keys[i];
    if (place == 0) largest = from_ordered_bits(key);
    const float weight = math::exp(from_ordered_bits(key) - largest);
    sum += weight;
    if (lane == place) own = {expert, weight};
  }
  own.weight /= sum;
  return own;
}

VARVE_DEVICE void choose_rows(const ops::Route& op) {
  const int32_t lane = threadIdx.x % kWarp;
  for (int32_t row = (blockIdx.x * blockDim.x + threadIdx.x) / kWarp; row < op.rows;
       row += gridDim.x * blockDim.x / kWarp) {
    const ops::Choice choice =
        op.experts <= 16 * kWarp ? choose<16>(op, row) : choose<ops::kMaxExperts / kWarp>(op, row);
    if (lane < op.used) op.choices.data[row * op.used + lane] = choice;
  }
}

// By a block with a thread per expert: lists the groups, and returns this expert's.
VARVE_DEVICE ops::ExpertGroup list_groups(const ops::Route& op) {
  __shared__ uint32_t counts[ops::kMaxExperts];
  const int32_t expert = threadIdx.x;
  const bool handing_over = !op.handover.groups.empty();
  const int32_t share = handing_over ? op.fetch_per_mille.data[0] : 0;
  const bool uncached =
      handing_over && expert < op.experts && op.cached.data[expert].data == nullptr;
  counts[expert] = 0;
  __syncthreads();
  for (int32_t i = threadIdx.x; i < op.rows * op.used; i += kGroupThreads) {
    atomicAdd(&counts[op.choices.data[i].expert], 1U);
  }
  __syncthreads();

  // One scan counts members, groups and misses.
  const uint32_t count = counts[expert];
  const Prefix<Mass> prefix =
      scan_block(count == 0 ? 0 : Mass{count} << 32 | 1 << 16 | (uncached ? 1 : 0));
  const auto misses = static_cast<int32_t>(prefix.before & 0xFFFF);
  const bool to_host =
      uncached && ops::device_misses(misses + 1, share) == ops::device_misses(misses, share);
  const ops::ExpertGroup group{expert, static_cast<int32_t>(prefix.before >> 32),
                               static_cast<int32_t>(count),
                               to_host ? ops::Worker::host : ops::Worker::device};
  const auto list = [&](uint32_t place, const ops::ExpertGroup& entry) {
    op.groups.data[place] = entry;
    if (handing_over) op.handover.groups.data[place] = entry;
  };
  if (count > 0) list(prefix.before >> 16 & 0xFFFF, group);
  if (expert >= (prefix.total >> 16 & 0xFFFF) && expert < op.groups.count) list(expert, {});
  if (count > 0 && !op.totals.empty()) op.totals.data[expert] += count;
  return group;
}

VARVE_DEVICE void list_member(const ops::Route& op, int32_t place, int32_t choice,
                              ops::Worker worker) {
  op.choices.data[choice].worker = worker;
  op.members.data[place] = choice;
  if (!op.handover.members.empty()) op.handover.members.data[place] = choice;
}

__global__ void __launch_bounds__(kGroupThreads) route_few_kernel(ops::Route op) {
  __shared__ int32_t firsts[ops::kMaxExperts];
  __shared__ ops::Worker workers[ops::kMaxExperts];
  __shared__ int32_t experts[kGroupThreads];
  follow_previous();
  // The last warps copy while the first ones choose.
  for (uint32_t i = kGroupThreads - 1 - threadIdx.x; i < op.handover.input.count / 4;
       i += kGroupThreads) {
    op.handover.input.as<float4>().data[i] = op.input.as<float4>().data[i];
  }
  choose_rows(op);
  const ops::ExpertGroup group = list_groups(op);
  const int32_t choice = threadIdx.x;
  const bool exists = choice < op.rows * op.used;
  firsts[group.expert] = group.first;
  workers[group.expert] = group.worker;
  if (exists) experts[choice] = op.choices.data[choice].expert;
  __syncthreads();
  if (!exists) return;
  int32_t place = firsts[experts[choice]];
  for (int32_t earlier = 0; earlier < choice; ++earlier)
    place += experts[earlier] == experts[choice];
  list_member(op, place, choice, workers[experts[choice]]);
}

__global__ void choose_kernel(ops::Route op) {
  follow_previous();
  choose_rows(op);
}

__global__ void __launch_bounds__(kGroupThreads) groups_kernel(ops::Route op) {
  follow_previous();
  list_groups(op);
}

// A block per group goes through the rows, a thread to each.
__global__ void members_kernel(ops::Route op) {
  follow_previous();
  const ops::ExpertGroup group = op.groups.data[blockIdx.x];
  int32_t listed = 0;
  for (int32_t row = threadIdx.x; listed < group.count; row += kThreads) {
    int32_t choice = -1;
    for (int32_t i = row * op.used; i < (row + 1) * op.used && row < op.rows; ++i) {
      if (op.choices.data[i].expert == group.expert) choice = i;
    }
    const Prefix<int32_t> place = scan_block(choice >= 0 ? 1 : 0);
    if (choice >= 0) list_member(op, group.first + listed + place.before, choice, group.worker);
    listed += place.total;
    if (row - static_cast<int32_t>(threadIdx.x) >= op.rows) return;
  }
}

// A thread per four values. All loads come first, since some cross the bus.
__global__ void combine_kernel(ops::CombineExperts op) {
  follow_previous();
  const int32_t quads = op.width / 4;
  const int32_t quad = blockIdx.y * blockDim.x + threadIdx.x;
  if (quad >= quads) return;
  const int64_t row = blockIdx.x;
  float weights[ops::kMaxExpertsUsed];
  float4 parts[ops::kMaxExpertsUsed];
#pragma unroll
  for (int i = 0; i < ops::kMaxExpertsUsed; ++i) {
    if (i >= op.used) continue;
    const ops::Choice choice = op.choices.data[row * op.used + i];
    const In<float> outputs =
        choice.worker == ops::Worker::host ? op.host_outputs : op.device_outputs;
    weights[i] = choice.weight;
    parts[i] = outputs.as<float4>().data[(row * op.used + i) * quads + quad];
  }
  float4 sum = make_float4(0, 0, 0, 0);
  const auto add = [&](float weight, float4 part) {
    sum = make_float4(sum.x + weight * part.x, sum.y + weight * part.y, sum.z + weight * part.z,
                      sum.w + weight * part.w);
  };
#pragma unroll
  for (int i = 0; i < ops::kMaxExpertsUsed; ++i) {
    if (i < op.used) add(weights[i], parts[i]);
  }
  add(math::sigmoid(op.shared_gate.data[row]), op.shared.as<float4>().data[row * quads + quad]);
  float4& output = op.output.as<float4>().data[row * quads + quad];
  if (op.accumulate) add(1, output);
  output = sum;
}

}  // namespace

void enqueue(Launcher& launcher, const ops::Route& op) {
  if (op.rows <= kFewRows) return launcher.run(route_few_kernel, {1, kGroupThreads}, op);
  launcher.run(choose_kernel, {divide_up(op.rows, kThreads / kWarp), kThreads}, op);
  launcher.run(groups_kernel, {1, kGroupThreads}, op);
  launcher.run(members_kernel, {dim3(op.groups.count), kThreads}, op);
  enqueue_copy(launcher, op.input.bytes(), op.handover.input.bytes());
}

void enqueue(Launcher& launcher, const ops::CombineExperts& op) {
  launcher.run(combine_kernel, {dim3(op.rows, divide_up(op.width / 4, 2 * kWarp)), 2 * kWarp}, op);
}

}  // namespace varve::gpu

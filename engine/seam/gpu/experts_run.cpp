#include "engine/seam/gpu/experts_run.h"

#include <algorithm>

namespace varve::gpu {
namespace {

// A launch has this many matrices, a gate and its up counted as one.
constexpr size_t kMostMatrices = ops::MatMul::kMaxProducts;

// An operation that could be part of a run.
struct Member {
  const ops::Kernel* kernel;
  ops::Pass pass;
  int32_t rows;
  int32_t columns;
  In<float> input;
  std::vector<In<float>> outputs;  // one for each matrix

  const ops::Experts* routed() const { return std::get_if<ops::Experts>(kernel); }
};

std::optional<Member> as_member(const Operation& operation) {
  const auto* kernel = std::get_if<ops::Kernel>(&operation.work);
  const auto member = [&](const auto& op, int32_t columns, std::vector<In<float>> outputs) {
    return Member{kernel, op.pass, op.rows, columns, op.input, std::move(outputs)};
  };
  if (const auto* op = std::get_if<ops::Experts>(kernel)) {
    return member(*op, op->gate.columns, {op->outputs});
  }
  if (const auto* op = std::get_if<ops::GatedMatMul>(kernel)) {
    return member(*op, op->gate.columns, {op->output});
  }
  const auto* op = std::get_if<ops::MatMul>(kernel);
  if (op == nullptr) return std::nullopt;
  std::vector<In<float>> outputs;
  for (const ops::Product& product : std::span(op->products, op->product_count)) {
    outputs.push_back(product.output);
  }
  return member(*op, op->products[0].weights.columns, std::move(outputs));
}

bool overlap(In<float> a, In<float> b) {
  return std::less()(a.data, b.data + b.count) && std::less()(b.data, a.data + a.count);
}

bool writes(const Member& member, In<float> region) {
  return std::ranges::any_of(member.outputs, [&](In<float> own) { return overlap(own, region); });
}

// Whether one launch can hold the experts and these. Their inputs are rounded, to under two bytes a
// value and some padding, into the part of the experts' scratch that is a MatMul's.
bool fit_beside(const ops::Experts& routed, std::span<const Member* const> members) {
  size_t matrices = 1;
  uint64_t row_bytes = 2 * routed.gate.columns + 1024;
  for (const Member* member : members) {
    matrices += member->outputs.size();
    row_bytes += member->outputs.size() * (2 * member->columns + 1024);
  }
  return matrices <= kMostMatrices &&
         routed.rows * row_bytes <= ops::matmul_scratch_bytes(routed.rows, routed.gate.columns);
}

// Nothing if two launches would not give the results of these in their order.
std::optional<ExpertsRun> arrange(std::span<const Member> members, const ops::Experts& routed) {
  const In<float> scratch = routed.scratch.as<float>();
  std::vector<const Member*> launches[2];
  for (const Member& member : members) {
    if (overlap(member.input, scratch) || writes(member, scratch)) return std::nullopt;
    bool feeds = false;
    for (const Member& later : std::span(&member + 1, std::to_address(members.end()))) {
      const auto is_written = [&](In<float> output) { return writes(later, output); };
      if (writes(later, member.input) || std::ranges::any_of(member.outputs, is_written)) {
        return std::nullopt;
      }
      feeds = feeds || writes(member, later.input);
    }
    const bool is_fed =
        std::ranges::any_of(std::span(members.data(), &member),
                            [&](const Member& earlier) { return writes(earlier, member.input); });
    // The experts themselves take both launches.
    if (member.routed() != nullptr ? feeds || is_fed : feeds && is_fed) return std::nullopt;
    if (member.routed() == nullptr) launches[feeds ? 0 : 1].push_back(&member);
  }
  if (!fit_beside(routed, launches[0]) || !fit_beside(routed, launches[1])) return std::nullopt;
  ExpertsRun run{&routed};
  for (const Member* member : launches[0]) run.with_first.push_back(member->kernel);
  for (const Member* member : launches[1]) run.with_second.push_back(member->kernel);
  return run;
}

}  // namespace

std::optional<ExpertsRun> find_experts_run(std::span<const Operation> operations) {
  std::vector<Member> members;
  const ops::Experts* routed = nullptr;
  size_t shortest = 0;
  for (const Operation& operation :
       operations.first(std::min(operations.size(), 2 * kMostMatrices))) {
    std::optional<Member> member = as_member(operation);
    if (!member || member->pass != ops::Pass::decode) break;
    if (!members.empty() && member->rows != members[0].rows) break;
    if (member->routed() != nullptr) {
      if (routed != nullptr) break;
      routed = member->routed();
      shortest = members.size() + 1;
    }
    members.push_back(*std::move(member));
  }
  for (; routed != nullptr && members.size() >= shortest; members.pop_back()) {
    if (auto run = arrange(members, *routed)) return run;
  }
  return std::nullopt;
}

}  // namespace varve::gpu

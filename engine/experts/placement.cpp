#include "engine/experts/placement.h"

#include <utility>

namespace varve::experts {
namespace {

class Rewriter {
 public:
  Rewriter(const Placement& placement, Program& program)
      : placement_(placement), buffers_(placement.buffers), program_(program) {}

  void operator()(ops::Route op) {
    const uint64_t all_experts = placement_.home.experts().count();
    op.totals = of_layer(buffers_.totals.device.slice(
        static_cast<uint64_t>(placement_.pass) * all_experts, all_experts));
    if (!hands_over()) return program_.add(op);
    op.cached = of_layer(buffers_.table.device);
    op.fetch_per_mille = buffers_.fetch_per_mille.device.slice(is_pinned() ? 1 : 0, 1);
    op.handover = handover_ = {buffers_.handover.input.first(op.input.count),
                               buffers_.handover.groups.first(op.groups.count),
                               buffers_.handover.members.first(op.members.count)};
    program_.add(op);
    program_.add(ops::RaiseFlag{buffers_.routed, ++handovers_});
  }

  void operator()(ops::Experts op) {
    const ExpertLayer& home = placement_.home.layer(program_.label.layer);
    op.pass = placement_.streamed ? ops::Pass::prefill : ops::Pass::decode;
    op.gate = home.gate;
    op.up = home.up;
    op.down = home.down;
    if (hands_over()) add_host_side(op);
    op.cached = of_layer(buffers_.table.device);
    if (!is_pinned()) op.gate.data = op.up.data = op.down.data = {};
    program_.add(op);
  }

  void operator()(ops::CombineExperts op) {
    if (hands_over()) {
      op.host_outputs = buffers_.host_outputs.first(op.device_outputs.count);
      program_.add(ops::AwaitFlag{buffers_.computed, handovers_, placement_.wait_limit});
    }
    program_.add(op);
  }

  // The CPU reads the n-gram table, before anything else since it needs nothing from the GPU.
  void operator()(ops::Embed op) {
    if (op.table.data.data != placement_.ngram_table.data) return program_.add(op);
    const Out<float> on_device = op.output;
    op.output = buffers_.ngram_values.first(on_device.count);
    program_.host_operations.insert(
        program_.host_operations.begin(),
        {{op, program_.label}, {ops::RaiseFlag{buffers_.embedded, 1}, program_.label}});
    program_.add(ops::AwaitFlag{buffers_.embedded, 1, placement_.wait_limit});
    program_.add(ops::Copy{op.output.bytes(), on_device.bytes()});
  }

  template <class Work>
  void operator()(const Work& work) {
    program_.add(work);
  }

 private:
  bool is_pinned() const { return program_.label.layer < placement_.home.pinned_layers(); }

  bool hands_over() const {
    const bool fetches_all = is_pinned() && placement_.fetch_per_mille == 1000;
    return !placement_.streamed && !placement_.all_cached && !fetches_all;
  }

  template <class T>
  Out<T> of_layer(Out<T> all) const {
    const uint64_t experts = placement_.home.experts().per_layer;
    return all.slice(program_.label.layer * experts, experts);
  }

  void add_host_side(ops::Experts op) {
    constexpr ops::Worker kHost = ops::Worker::host;
    op.worker = kHost;
    op.input = handover_.input;
    op.groups = handover_.groups;
    op.members = handover_.members;
    op.outputs = buffers_.host_outputs.first(op.outputs.count);
    op.scratch = buffers_.host_scratch;
    program_.add_for(kHost, ops::AwaitFlag{buffers_.routed, handovers_, placement_.wait_limit});
    program_.add_for(kHost, op);
    program_.add_for(kHost, ops::RaiseFlag{buffers_.computed, handovers_});
  }

  const Placement& placement_;
  const Buffers& buffers_;
  Program& program_;
  ops::Handover handover_;
  uint32_t handovers_ = 0;
};

}  // namespace

void Placement::rewrite(Program& program) const {
  Rewriter rewriter(*this, program);
  for (const Operation& operation : std::exchange(program.operations, {})) {
    program.label = operation.label;
    visit_work(operation, rewriter);
  }
}

}  // namespace varve::experts

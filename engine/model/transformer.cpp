// The one Model of all architectures: it runs the blocks that layers.cpp has read, layer by layer.
#include <algorithm>
#include <array>

#include "engine/model/drafter.h"

namespace varve::transformer {
namespace {

// Each pass has an arena, which a batch cuts up anew according to its size: first what lasts from
// layer to layer, and after that one block's values at a time. So a short chunk uses only the
// start. A chunk that interrupts another starts after what lasts of that one, and so needs no
// memory of its own.
class Transformer final : public Model {
 public:
  Transformer(const ModelSetup& setup, Layers parts)
      : parts_(std::move(parts)),
        state_{setup.states.pool().as<float>(), setup.states.slot_bytes() / sizeof(float)} {
    for (const ops::Pass pass : {ops::Pass::decode, ops::Pass::prefill}) {
      uint64_t bytes = arena_bytes(pass, setup.capacity.rows(pass), 0);
      if (pass == ops::Pass::prefill) {
        bytes = std::max(bytes, arena_bytes(pass, setup.capacity.interrupting_rows(),
                                            setup.capacity.prefill_rows));
      }
      arenas_[static_cast<size_t>(pass)] = setup.workspace.take<std::byte>(bytes);
    }
  }

  const ModelShape& shape() const override { return parts_.shape; }

  void embed(const Batch& batch, Program& program) const override {
    program.add(ops::Embed{parts_.embedding, batch.rows, embedded(batch), parts_.embedding_scale});
  }

  Out<float> embedded(const Batch& batch) const override {
    Program unused;
    const Frame frame = begin(batch, unused);
    return parts_.streams == 1 ? frame.values : frame.branch;
  }

  void layer(int32_t index, const Batch& batch, Program& program) const override {
    run_layer(index, begin(batch, program));
  }

  void head(const Batch& batch, int32_t rows, Out<float> logits, Program& program) const override {
    run_head(rows, logits, begin(batch, program));
  }

  void replay(const Batch& batch, Program& program) const override {
    Frame frame = begin(batch, program);
    frame.context.state.replay = true;
    for (const Layer& layer : parts_.layers) {
      for (const Block* block : {layer.ngram_mix.get(), layer.mixer.block.get()}) {
        BlockContext context = frame.context;
        if (block != nullptr) block->replay(context);
      }
    }
    if (parts_.drafter) parts_.drafter->replay(frame.context);
  }

  void begin_drafts(int32_t slot, Program& program) const override {
    parts_.drafter->begin_drafts(slot, program);
  }

  void draft(const Batch& batch, Out<float> logits, Program& program) const override {
    parts_.drafter->draft(begin(batch, program).context, logits);
  }

  Out<std::byte> carried(const Batch& batch) const override {
    return arenas_[static_cast<size_t>(batch.pass)].slice(carried_bytes(batch.paused_rows),
                                                          carried_bytes(batch.size()));
  }

  Out<std::byte> spare_workspace(int32_t rows, int32_t paused_rows) const override {
    const Out<std::byte> arena = arenas_[static_cast<size_t>(ops::Pass::prefill)];
    const uint64_t used = std::min(arena_bytes(ops::Pass::prefill, rows, paused_rows), arena.count);
    return arena.slice(used, arena.count - used);
  }

 private:
  // What lasts from layer to layer, and a context that has the rest of the arena.
  struct Frame {
    BlockContext context;
    Out<float> values, branch, mixer_weights, feed_forward_weights;
  };

  Frame begin(const Batch& batch, Program& program) const {
    return begin(batch, program, Carver(arenas_[static_cast<size_t>(batch.pass)]));
  }

  Frame begin(const Batch& batch, Program& program, Carver arena) const {
    arena.take<std::byte>(carried_bytes(batch.paused_rows));
    Frame frame{{batch, program, state_, arena}};
    frame.context.state.kept = batch.kept;
    frame.values = frame.context.take(static_cast<uint64_t>(parts_.streams) * parts_.width);
    if (parts_.streams == 1) return frame;
    frame.branch = frame.context.take(parts_.width);
    frame.mixer_weights = frame.context.take(parts_.streams);
    frame.feed_forward_weights = frame.context.take(parts_.streams);
    return frame;
  }

  uint64_t carried_bytes(int32_t rows) const {
    if (rows == 0) return 0;
    const Batch batch{ops::Pass::prefill, {nullptr, static_cast<uint64_t>(rows)}};
    Program unused;
    return begin(batch, unused, Carver()).context.arena.used_bytes();
  }

  // These return how much of the arena they used.
  uint64_t run_layer(int32_t index, const Frame& frame) const {
    const Layer& layer = parts_.layers[index];
    const int32_t rows = frame.context.batch.size();
    // The embedding waits without weights, and so starts every stream.
    Residual before{rows, frame.values, frame.branch,
                    index == 0 ? Out<float>() : frame.feed_forward_weights, frame.mixer_weights};
    BlockContext context = frame.context;
    if (layer.ngram_mix) {
      context.program.add(ops::HyperUpdate{rows, parts_.streams, parts_.width, before.values,
                                           before.branch, before.weights});
      before.branch = before.weights = {};
      layer.ngram_mix->run(context, {}, {frame.values});
    }
    const Residual between{rows, frame.values, frame.branch, frame.mixer_weights,
                           frame.feed_forward_weights};
    const uint64_t mixer_bytes = run_branch(layer.mixer, before, frame);
    const uint64_t bytes = std::max(
        {context.peak_bytes(), mixer_bytes, run_branch(layer.feed_forward, between, frame)});
    if (!parts_.drafter || index + 1 < parts_.shape.layers) return bytes;
    const Residual after{rows, frame.values, frame.branch, frame.feed_forward_weights};
    return std::max(bytes, parts_.drafter->follow(frame.context, after));
  }

  uint64_t run_branch(const Branch& branch, const Residual& residual, const Frame& frame) const {
    BlockContext context = frame.context;
    const In<float> input = branch.reader.read(context, context.batch.pass, residual);
    const bool direct = parts_.streams == 1;
    branch.block->run(context, input, {direct ? frame.values : frame.branch, direct});
    return context.peak_bytes();
  }

  uint64_t run_head(int32_t rows, Out<float> logits, const Frame& frame) const {
    BlockContext context = frame.context;
    const auto last_rows = [&](Out<float> all) {
      const uint64_t count = all.count / context.batch.rows.count * rows;
      return all.slice(all.count - count, count);
    };
    const Residual residual{rows, last_rows(frame.values), last_rows(frame.branch),
                            last_rows(frame.feed_forward_weights)};
    const In<float> input = parts_.output_reader.read(context, head_pass(rows), residual);
    context.program.add(
        ops::MatMul{.pass = head_pass(rows),
                    .rows = rows,
                    .input = input,
                    .products = {{parts_.output, logits}},
                    .product_count = 1,
                    .scratch = context.scratch(ops::matmul_scratch_bytes(rows, parts_.width))});
    return context.peak_bytes();
  }

  // For any batch up to that size. A short chunk can take more than a longer one.
  uint64_t arena_bytes(ops::Pass pass, int32_t most_rows, int32_t paused_rows) const {
    if (most_rows == 0) return 0;
    return carried_bytes(paused_rows) +
           std::max(batch_bytes(pass, most_rows),
                    batch_bytes(pass, std::min(most_rows, kMostRowsOfShortChunk)));
  }

  // Found by writing the operations of such a batch, with no memory behind them.
  uint64_t batch_bytes(ops::Pass pass, int32_t rows) const {
    const Batch batch{pass, {nullptr, static_cast<uint64_t>(rows)}};
    Program program;
    const Frame frame = begin(batch, program, Carver());
    uint64_t bytes = parts_.held.has_head() ? run_head(rows, {}, frame) : 0;
    for (int32_t index = 0; index < parts_.shape.layers; ++index) {
      if (parts_.held.contains(index)) bytes = std::max(bytes, run_layer(index, frame));
    }
    if (!parts_.drafter || pass == ops::Pass::prefill) return bytes;
    return std::max(bytes, parts_.drafter->draft(frame.context, {}));
  }

  Layers parts_;
  ops::Recurrence state_;
  std::array<Out<std::byte>, 2> arenas_;  // by pass
};

}  // namespace
}  // namespace varve::transformer

namespace varve {

Result<std::unique_ptr<Model>> make_model(const ModelSetup& setup) {
  VARVE_ASSIGN(transformer::Layers parts, transformer::read_layers(setup));
  return std::make_unique<transformer::Transformer>(setup, std::move(parts));
}

}  // namespace varve

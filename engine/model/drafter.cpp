#include "engine/model/drafter.h"

#include <algorithm>
#include <utility>

#include "engine/formats/gguf/mtp_file.h"

namespace varve::transformer {
namespace {

// A whole chunk at once would need more of the arena than any layer does.
constexpr uint64_t kFollowedRows = 1024;

}  // namespace

Drafter::Drafter(const BlockSetup& setup, const Layers& model, const ReadLayer& read_layer)
    : join_{.streams = model.streams, .width = model.width},
      epsilon_(setup.geometry.norm_epsilon),
      embedding_(model.embedding),
      output_(model.output),
      model_reader_(model.output_reader),
      output_reader_(model.output_reader) {
  const ModelSetup& memory = setup.model;
  norm_width_ = memory.metadata.has(gguf::kMtpWholeNormKey) ? channels() : model.width;
  projection_ = setup.matrix("nextn.eh_proj", 2 * model.width, model.width);
  embedding_gain_ = setup.floats("nextn.enorm", model.width);
  hidden_gain_ = setup.floats("nextn.hnorm", channels());
  if (model.streams > 1) {
    output_reader_ = Reader::hyper(setup, "nextn.hc_head", true);
  } else if (setup.has("nextn.shared_head_norm")) {
    output_reader_ = Reader::norm(setup, "nextn.shared_head_norm");
  }
  kept_hidden_ = setup.add_replay_input(channels());

  // The layer's offsets count from its own part of a slot, so that they also serve for the copy.
  SlotStates models_states = std::exchange(memory.states, SlotStates());
  join_.history_offset = setup.add_state(channels());
  layer_ = read_layer(setup);
  const uint64_t floats = std::exchange(memory.states, models_states).used_bytes() / sizeof(float);
  const uint64_t first = memory.states.add_bytes(floats * sizeof(float)) / sizeof(float);
  const Out<float> pool = memory.states.pool().as<float>();
  if (!pool.empty()) {
    committed_ = {pool.slice(first, pool.count - first),
                  memory.states.slot_bytes() / sizeof(float)};
  }
  trial_ = {memory.workspace.take<float>(memory.capacity.slots * floats), floats};
}

uint64_t Drafter::follow(const BlockContext& context, const Residual& residual) const {
  const uint64_t all_rows = context.batch.rows.count;
  uint64_t bytes = 0;
  for (uint64_t first = 0; first < all_rows; first += kFollowedRows) {
    const uint64_t rows = std::min(kFollowedRows, all_rows - first);
    const auto piece_of = [&](Out<float> all) {
      return all.slice(all.count / all_rows * first, all.count / all_rows * rows);
    };
    Batch piece = context.batch;
    piece.rows = piece.rows.slice(first, rows);
    bytes =
        std::max(bytes, follow_piece({piece, context.program, committed(context), context.arena},
                                     {piece.size(), piece_of(residual.values),
                                      piece_of(residual.branch), piece_of(residual.weights)}));
  }
  return bytes;
}

// Only keys and values are needed of these rows, so attention itself and the experts do not run.
uint64_t Drafter::follow_piece(BlockContext context, const Residual& residual) const {
  const Out<float> hidden = context.take_replay_input(kept_hidden_, channels());
  if (join_.streams == 1) {
    normalize_hidden(context, model_reader_.read(context, context.batch.pass, residual), hidden);
  } else {
    // The output head will make this update too.
    context.program.add(ops::Copy{residual.values.bytes(), hidden.bytes()});
    context.program.add(ops::HyperUpdate{residual.rows, join_.streams, join_.width, hidden,
                                         residual.branch, residual.weights});
    normalize_hidden(context, hidden, hidden);
  }
  const Residual own = take_residual(context);
  const uint64_t bytes = join(context, hidden, own.values);
  layer_.mixer.block->remember(context, layer_.mixer.reader.read(context, context.batch.pass, own));
  return std::max(bytes, context.peak_bytes());
}

uint64_t Drafter::draft(BlockContext context, Out<float> logits) const {
  context.state = trial_;
  Residual residual = take_residual(context);
  uint64_t bytes = join(context, {}, residual.values);
  for (const Branch* branch : {&layer_.mixer, &layer_.feed_forward}) {
    const In<float> input = branch->reader.read(context, ops::Pass::decode, residual);
    Target target{residual.values, /*accumulate=*/true};
    if (join_.streams > 1) {
      target = {residual.branch = context.take(join_.width)};
      residual.weights = std::exchange(residual.next_weights, context.take(join_.streams));
    }
    BlockContext inside = context;
    branch->block->run(inside, input, target);
    bytes = std::max(bytes, inside.peak_bytes());
  }
  residual.next_weights = {};
  const In<float> output = output_reader_.read(context, ops::Pass::decode, residual);
  context.multiply(output, {{output_, logits}});
  const Out<float> hidden = context.take(channels());
  normalize_hidden(context, join_.streams == 1 ? output : In<float>(residual.values), hidden);
  keep(context, hidden);
  return std::max(bytes, context.peak_bytes());
}

void Drafter::replay(BlockContext context) const {
  context.state = committed(context);
  keep(context, context.take_replay_input(kept_hidden_, channels()));
  layer_.mixer.block->replay(context);
}

void Drafter::begin_drafts(int32_t slot, Program& program) const {
  const uint64_t floats = trial_.slot_floats;
  program.add(ops::Copy{committed_.pool.slice(slot * committed_.slot_floats, floats).bytes(),
                        trial_.pool.slice(slot * floats, floats).bytes()});
}

void Drafter::normalize_hidden(BlockContext& context, In<float> hidden, Out<float> normed) const {
  context.program.add(ops::RmsNorm{hidden, hidden_gain_, normed, norm_width_, epsilon_});
}

uint64_t Drafter::join(BlockContext context, In<float> hidden, Out<float> values) const {
  ops::JoinPrevious op = join_;
  const Out<float> embedded = context.take(op.width);
  context.program.add(ops::Embed{embedding_, context.batch.rows, embedded});
  context.program.add(ops::RmsNorm{embedded, embedding_gain_, embedded, op.width, epsilon_});
  op.rows = context.batch.rows;
  op.embedded = embedded;
  op.hidden = hidden;
  op.joined = context.take(2 * channels());
  op.state = context.state;
  context.program.add(op);
  // Each stream is a row of this product.
  const int32_t rows = context.batch.size() * op.streams;
  context.program.add(
      ops::MatMul{.pass = head_pass(rows),
                  .rows = rows,
                  .input = op.joined,
                  .products = {{projection_, values}},
                  .product_count = 1,
                  .scratch = context.scratch(ops::matmul_scratch_bytes(rows, 2 * op.width))});
  return context.peak_bytes();
}

void Drafter::keep(BlockContext& context, In<float> hidden) const {
  ops::JoinPrevious op = join_;
  op.rows = context.batch.rows;
  op.hidden = hidden;
  op.state = context.state;
  op.state.replay = true;
  context.program.add(op);
}

Residual Drafter::take_residual(BlockContext& context) const {
  Residual residual{context.batch.size(), context.take(channels())};
  if (join_.streams > 1) residual.next_weights = context.take(join_.streams);
  return residual;
}

ops::Recurrence Drafter::committed(const BlockContext& context) const {
  ops::Recurrence state = context.state;
  state.pool = committed_.pool;
  state.slot_floats = committed_.slot_floats;
  return state;
}

}  // namespace varve::transformer

#include "kernels/cpu/dense.h"
#include "kernels/cpu/operations.h"

namespace varve::cpu {
namespace {

enum Phase : int32_t { rounding_input, gating, rounding_hidden, projecting };

class ExpertsRun {
 public:
  ExpertsRun(const ops::Experts& op, const Task& task)
      : op_(op),
        task_(task),
        width_(op.gate.columns),
        hidden_(op.gate.rows),
        rounded_input_(op.scratch.as<RoundedChunk>().data),
        rounded_hidden_(rounded_input_ + op.rows * rounded_chunks(width_)),
        hidden_values_(reinterpret_cast<float*>(rounded_hidden_ + int64_t{op.rows} * op.used *
                                                                      rounded_chunks(hidden_))) {}

  void round_input() const {
    if (!is_quantized(op_.gate.type) || op_.first_expert != 0) return;
    const Range part = part_of(op_.rows, task_.share);
    for (int64_t row = part.begin; row < part.end; ++row) {
      task_.routines.round(op_.input.data + row * width_, width_,
                           rounded_input_ + row * rounded_chunks(width_));
    }
  }

  void gate() const {
    for_my_part(hidden_, kWeightRowStep, [&](const ops::ExpertGroup& group, Range part) {
      const uint64_t cached_bytes = ops::cached_matrix_bytes(op_.gate.matrix_bytes);
      const ops::Matrix gate = rows_of(matrix(op_.gate, group.expert, 0), part);
      const ops::Matrix up = rows_of(matrix(op_.up, group.expert, cached_bytes), part);
      const auto row_of = [&](int64_t member) {
        const int64_t row = member / op_.used;
        return ProductRow{op_.input.data + row * width_,
                          rounded_input_ + row * rounded_chunks(width_),
                          hidden_values_ + member * hidden_ + part.begin};
      };
      in_batches(group, row_of, [&](std::span<const ProductRow> rows) {
        multiply_gated(gate, up, rows, task_.routines);
      });
    });
  }

  void round_hidden() const {
    if (!is_quantized(op_.down.type)) return;
    for_my_part(1, 1, [&](const ops::ExpertGroup& group, Range /*part*/) {
      for (const int64_t member : std::span(op_.members.data + group.first, group.count)) {
        task_.routines.round(hidden_values_ + member * hidden_, hidden_,
                             rounded_hidden_ + member * rounded_chunks(hidden_));
      }
    });
  }

  void project() const {
    for_my_part(width_, kWeightRowStep, [&](const ops::ExpertGroup& group, Range part) {
      const uint64_t cached_offset = 2 * ops::cached_matrix_bytes(op_.gate.matrix_bytes);
      const ops::Matrix down = rows_of(matrix(op_.down, group.expert, cached_offset), part);
      const auto row_of = [&](int64_t member) {
        return ProductRow{hidden_values_ + member * hidden_,
                          rounded_hidden_ + member * rounded_chunks(hidden_),
                          op_.outputs.data + member * width_ + part.begin};
      };
      in_batches(group, row_of, [&](std::span<const ProductRow> rows) {
        task_.routines.multiply(down, rows, false);
      });
    });
  }

 private:
  bool is_mine(const ops::ExpertGroup& group) const {
    return group.count != 0 && group.worker == op_.worker && group.expert >= op_.first_expert &&
           group.expert < op_.first_expert + op_.expert_count;
  }

  // Shares out `items` of each of this operation's groups as if they were one list, so that a share
  // reads one long run of weights.
  template <class F>
  void for_my_part(int64_t items, int64_t step, const F& f) const {
    const std::span groups(op_.groups.data, op_.groups.count);
    const int64_t count =
        std::ranges::count_if(groups, [&](const auto& group) { return is_mine(group); });
    Range part = part_of(count * items, task_.share, step);
    for (const ops::ExpertGroup& group : groups) {
      if (part.end <= 0) return;
      if (!is_mine(group)) continue;
      const Range mine{std::max<int64_t>(part.begin, 0), std::min(part.end, items)};
      if (mine.size() > 0) f(group, mine);
      part = {part.begin - items, part.end - items};
    }
  }

  template <class RowOf, class F>
  void in_batches(const ops::ExpertGroup& group, const RowOf& row_of, const F& f) const {
    ProductRow batch[kProductRows];
    for (int32_t first = 0; first < group.count; first += kProductRows) {
      const int32_t count = std::min(kProductRows, group.count - first);
      for (int32_t i = 0; i < count; ++i)
        batch[i] = row_of(op_.members.data[group.first + first + i]);
      f(std::span<const ProductRow>(batch, count));
    }
  }

  ops::Matrix matrix(const ops::MatrixStack& stack, int32_t expert, uint64_t cached_offset) const {
    const std::byte* cached = op_.cached.empty() ? nullptr : op_.cached.data[expert].data;
    const std::byte* data =
        cached != nullptr ? cached + cached_offset
                          : stack.data.data + (expert - op_.first_expert) * stack.stride_bytes;
    return {stack.type, stack.rows, stack.columns, {data, stack.matrix_bytes}};
  }

  const ops::Experts& op_;
  const Task& task_;
  int32_t width_;
  int32_t hidden_;
  // The scratch memory. The last two have a row for each choice.
  RoundedChunk* rounded_input_;
  RoundedChunk* rounded_hidden_;
  float* hidden_values_;
};

}  // namespace

int32_t phases(const ops::Experts& /*op*/) { return projecting + 1; }

int32_t shares(const ops::Experts& op, int32_t phase) {
  const uint64_t choices = op.members.count;
  if (phase == rounding_input) return shares_for(op.input.size_bytes(), op.rows);
  if (phase == rounding_hidden) return shares_for(choices * op.gate.rows * 4, op.groups.count);
  // How many of the choices are this worker's is not known yet, and is often few.
  return shares_for(choices * op.gate.rows * op.gate.columns / 8);
}

void run(const ops::Experts& op, const Task& task) {
  const ExpertsRun experts(op, task);
  if (task.phase == rounding_input) experts.round_input();
  if (task.phase == gating) experts.gate();
  if (task.phase == rounding_hidden) experts.round_hidden();
  if (task.phase == projecting) experts.project();
}

}  // namespace varve::cpu

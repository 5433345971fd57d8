// The hardest thing that the engine asks of a device: a graph that stops in each layer, hands work
// to the CPU through pinned memory and flags, and goes on with the answer, all without the host.
#include <cmath>

#include "engine/seam/conformance/rig.h"

namespace varve::conformance {
namespace {

constexpr int32_t kLayers = 4;
constexpr int32_t kWidth = 256;
constexpr float kEpsilon = 1e-6F;
constexpr Duration kShortLimit = 300ms;

std::vector<float> wave(int32_t salt) {
  std::vector<float> values(kWidth);
  for (int32_t index = 0; index < kWidth; ++index) {
    values[index] = 0.5F + static_cast<float>((index * (salt + 3) + salt) % 17) / 16;
  }
  return values;
}

void normalise(std::vector<float>& values, const std::vector<float>& gain) {
  double squares = 0;
  for (const float value : values) squares += double{value} * value;
  const auto scale = static_cast<float>(1 / std::sqrt(squares / kWidth + kEpsilon));
  for (int32_t index = 0; index < kWidth; ++index) values[index] *= scale * gain[index];
}

// A row of values and a tag after it. In each layer the device normalises the values, and so does
// the CPU, with another gain. The tag is only copied, so it arrives even where nothing computes.
class HandOver {
 public:
  // The device gives up on layer `impatient_layer` after a short while.
  HandOver(Rig& rig, int32_t impatient_layer) : rig_(rig) {
    for (int32_t layer = 0; layer < kLayers; ++layer) cpu_gains_.push_back(rig.pinned(wave(layer)));
    gpu_.submit({ops::Copy{rig.pinned(wave(kLayers)).bytes(), gain_.bytes()}});
    need(gpu_.finish());

    std::vector<Operation> operations = {{ops::Copy{host_.bytes(), state_.bytes()}, {"decode"}}};
    for (int32_t layer = 0; layer < kLayers; ++layer) {
      const Label label = {"decode", layer};
      const auto value = static_cast<uint32_t>(layer + 1);
      const Duration limit = layer == impatient_layer ? kShortLimit : 2 * kPatience;
      operations.insert(operations.end(), {{norm(state_, gain_, state_), label},
                                           {ops::Copy{state_.bytes(), question_.bytes()}, label},
                                           {ops::RaiseFlag{asked_, value}, label},
                                           {ops::Zero{state_.bytes()}, label},
                                           {ops::AwaitFlag{answered_, value, limit}, label},
                                           {ops::Copy{answer_.bytes(), state_.bytes()}, label}});
    }
    operations.push_back({ops::Copy{state_.bytes(), host_.bytes()}, {"decode"}});
    graph_ = &rig.graph(operations);
  }

  Lane& gpu() { return gpu_; }
  Lane& cpu() { return cpu_; }

  void prepare(int32_t round) {
    std::vector<float> row = wave(round);
    row.push_back(static_cast<float>(round));
    rig_.device().write(host_, row);
    rig_.device().set_flag(asked_, 0);
    rig_.device().set_flag(answered_, 0);
  }

  void launch(int32_t position) { need(gpu_.stream().launch(*graph_, {"decode", -1, position})); }

  void enqueue_answers(int32_t layers, Duration limit) {
    for (int32_t layer = 0; layer < layers; ++layer) {
      const auto value = static_cast<uint32_t>(layer + 1);
      cpu_.submit(
          {ops::AwaitFlag{asked_, value, limit}, norm(question_, cpu_gains_[layer], answer_),
           ops::Copy{tag(question_), tag(answer_)}, ops::RaiseFlag{answered_, value}},
          {"experts", layer});
    }
  }

  void check_result(int32_t round) {
    const std::vector<float> result = rig_.read(host_);
    expect(result.back() == static_cast<float>(round), fmt::format("round {} lost its tag", round));
    if (!rig_.subject().computes) return;
    std::vector<float> expected = wave(round);
    for (int32_t layer = 0; layer < kLayers; ++layer) {
      normalise(expected, wave(kLayers));
      normalise(expected, wave(layer));
    }
    for (int32_t index = 0; index < kWidth; ++index) {
      expect(std::abs(result[index] - expected[index]) <= 1e-4F * expected[index],
             fmt::format("round {}: value {} is {}, not {}", round, index, result[index],
                         expected[index]));
    }
  }

 private:
  static ops::Kernel norm(Out<float> input, Out<float> gain, Out<float> output) {
    return ops::RmsNorm{input.first(kWidth), gain, output.first(kWidth), kWidth, kEpsilon};
  }
  static Out<std::byte> tag(Out<float> row) { return row.slice(kWidth, 1).bytes(); }

  Rig& rig_;
  Lane& gpu_ = rig_.lane();
  Lane& cpu_ = rig_.lane(rig_.cpu());
  Flag asked_ = rig_.flag();
  Flag answered_ = rig_.flag();
  Out<float> host_ = rig_.allocate<float>(MemoryKind::pinned, kWidth + 1);
  Out<float> question_ = rig_.allocate<float>(MemoryKind::pinned, kWidth + 1);
  Out<float> answer_ = rig_.allocate<float>(MemoryKind::pinned, kWidth + 1);
  Out<float> state_ = rig_.allocate<float>(MemoryKind::device, kWidth + 1);
  Out<float> gain_ = rig_.allocate<float>(MemoryKind::device, kWidth);
  std::vector<Out<float>> cpu_gains_;
  Graph* graph_ = nullptr;
};

void a_graph_hands_over_to_the_cpu_and_back(Rig& rig) {
  HandOver hand_over(rig, -1);
  for (int32_t round = 1; round <= 40; ++round) {
    hand_over.prepare(round);
    const bool cpu_first = round % 2 == 0;
    if (cpu_first) hand_over.enqueue_answers(kLayers, kPatience);
    hand_over.launch(round);
    if (!cpu_first) hand_over.enqueue_answers(kLayers, kPatience);
    need(hand_over.gpu().finish());
    hand_over.check_result(round);
    need(hand_over.cpu().finish());
  }
}

// The layers after the one that expires would each wait for longer than the host does.
void a_graph_reports_the_layer_that_the_cpu_left_unanswered(Rig& rig) {
  HandOver hand_over(rig, 2);
  hand_over.prepare(1);
  hand_over.enqueue_answers(2, kPatience);
  const Instant launched = rig.runtime().now();
  hand_over.launch(516);
  expect_error(hand_over.gpu().finish(), ErrorCode::device_failed, "decode, layer 2, position 516");
  expect(rig.runtime().now() - launched >= kShortLimit * 3 / 4, "the limit passed too soon");
  need(hand_over.cpu().finish());
  expect_error(hand_over.gpu().finish(), ErrorCode::device_failed);
}

void the_cpu_reports_a_graph_that_never_asks(Rig& rig) {
  HandOver hand_over(rig, -1);
  hand_over.prepare(1);
  hand_over.enqueue_answers(kLayers, kGlance);
  expect_error(hand_over.cpu().finish(), ErrorCode::device_failed, "experts, layer 0");
}

void abort_ends_a_hand_over(Rig& rig) {
  HandOver hand_over(rig, -1);
  hand_over.prepare(1);
  hand_over.enqueue_answers(1, kPatience);
  hand_over.launch(7);
  need(hand_over.cpu().finish());
  expect_error(hand_over.gpu().finish(kGlance), ErrorCode::timed_out);
  rig.device().abort_waits();
  expect_error(hand_over.gpu().finish(), ErrorCode::device_failed);
}

}  // namespace

std::vector<DeviceCheck> hand_over_checks() {
  return {{"a_graph_hands_over_to_the_cpu_and_back", a_graph_hands_over_to_the_cpu_and_back},
          {"a_graph_reports_the_layer_that_the_cpu_left_unanswered",
           a_graph_reports_the_layer_that_the_cpu_left_unanswered},
          {"the_cpu_reports_a_graph_that_never_asks", the_cpu_reports_a_graph_that_never_asks},
          {"abort_ends_a_hand_over", abort_ends_a_hand_over}};
}

}  // namespace varve::conformance

// Times one expert matrix of Flash-Next on one thread, in varve and in ik_llama.cpp by turns.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ctime>
#include <memory>
#include <stdexcept>
#include <vector>

#include "bench/kernels/ik_library.h"
#include "kernels/cpu/routines.h"
#include "kernels/quant/convert.h"

namespace varve::peers {
namespace {

constexpr const char* kUsage = "usage: peer_kernels_bench AVX2|AVX-512 LIBGGML.so [TYPE...]";

constexpr ops::Matrix gate(TensorType type) { return {type, 640, 2560}; }
constexpr ops::Matrix down(TensorType type) { return {type, 2560, 640}; }

// All that the published packs have.
constexpr ops::Matrix kShapes[] = {
    gate(TensorType::iq1_m),  gate(TensorType::iq2_xxs), gate(TensorType::iq2_xs),
    gate(TensorType::iq2_s),  gate(TensorType::iq3_xxs), gate(TensorType::iq3_s),
    gate(TensorType::iq4_xs), gate(TensorType::q4_k),    gate(TensorType::q5_k),
    gate(TensorType::q2_0),   down(TensorType::q2_0),    down(TensorType::iq4_nl),
    down(TensorType::q5_1),   down(TensorType::q8_0)};

constexpr int32_t kTokenCounts[] = {1, 4, 16};
constexpr int32_t kMostTokens = 16;
constexpr int32_t kTurns = 40;
constexpr int32_t kMatricesInATurn = 4;

// Unlike the wall clock, it stops while other programs have the core.
double thread_us() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e6 + static_cast<double>(now.tv_nsec) / 1e3;
}

struct alignas(64) CacheLine {
  std::byte bytes[64];
};

// Several times the last-level cache that one core can use.
struct alignas(2 << 20) ColdMemory {
  CacheLine lines[(256 << 20) / sizeof(CacheLine)];
};

enum class Source { cache, ram };

// A way to multiply, and its own copies of the matrix.
class Contender {
 public:
  Contender(Multiply multiply, std::span<const std::byte> weights)
      : multiply_(std::move(multiply)),
        lines_each_(weights.size() / sizeof(CacheLine) + 1),
        copies_(memory_->lines, std::size(memory_->lines) / lines_each_ * lines_each_) {
    ::madvise(memory_.get(), sizeof(ColdMemory), MADV_HUGEPAGE);  // as the engine does
    for (size_t at = 0; at < copies_.size(); at += lines_each_) {
      std::memcpy(&copies_[at], weights.data(), weights.size());
    }
  }

  // Microseconds for a matrix.
  double take_turn(Source source, std::span<const float> input, std::span<float> output) {
    const auto multiply_next = [&] {
      // Backwards, so that reading past one matrix does not fetch the next.
      if (source == Source::ram) at_ = (at_ == 0 ? copies_.size() : at_) - lines_each_;
      multiply_(copies_[at_].bytes, input, output);
    };
    multiply_next();  // a core takes a while to adapt to other code, and to wider vectors
    const double start = thread_us();
    for (int32_t i = 0; i < kMatricesInATurn; ++i) multiply_next();
    return (thread_us() - start) / kMatricesInATurn;
  }

 private:
  Multiply multiply_;
  size_t lines_each_;
  std::unique_ptr<ColdMemory> memory_ = std::make_unique_for_overwrite<ColdMemory>();
  std::span<CacheLine> copies_;
  size_t at_ = 0;
};

Multiply own_product(const ops::Matrix& shape, cpu::Isa isa) {
  const int64_t chunks = cpu::rounded_chunks(shape.columns);
  const size_t lines = kMostTokens * chunks * sizeof(cpu::RoundedChunk) / sizeof(CacheLine);
  return
      [=, &routines = cpu::routines(isa), scratch = std::vector<CacheLine>(lines)](
          const std::byte* weights, std::span<const float> input, std::span<float> output) mutable {
        const size_t tokens = input.size() / shape.columns;
        cpu::ProductRow rows[kMostTokens];
        for (size_t i = 0; i < tokens; ++i) {
          auto* rounded = reinterpret_cast<cpu::RoundedChunk*>(scratch.data()) + i * chunks;
          rows[i] = {&input[i * shape.columns], rounded, &output[i * shape.rows]};
          routines.round(rows[i].input, shape.columns, rounded);
        }
        ops::Matrix matrix = shape;
        matrix.data = {weights, shape.rows * row_bytes(shape.type, shape.columns)};
        routines.multiply(matrix, {rows, tokens}, false);
      };
}

// The peer rounds its input in other ways, so the bits differ.
void require_close(std::span<const float> own, std::span<const float> other) {
  double errors = 0;
  double squares = 0;
  for (size_t i = 0; i < own.size(); ++i) {
    errors += std::pow(own[i] - other[i], 2);
    squares += std::pow(own[i], 2);
  }
  const double error = std::sqrt(errors / squares);
  if (!(error < 0.05)) throw std::runtime_error(fmt::format("the products differ by {}", error));
}

// One cell of the table.
class Race {
 public:
  Race(const ops::Matrix& shape, Source source, int32_t tokens, size_t contenders)
      : source_(source),
        input_(tokens * shape.columns),
        outputs_(contenders, std::vector<float>(tokens * shape.rows)),
        least_us_(contenders, INFINITY) {
    quant::fill_random(TensorType::f32, 1, 1, std::as_writable_bytes(std::span(input_)));
    // Most are small, as real activations are. Some of the peer's sums saturate otherwise.
    for (float& value : input_) value = std::pow(value, 15.0F);
  }

  void take_turns(std::span<Contender> contenders) {
    for (size_t i = 0; i < contenders.size(); ++i) {
      least_us_[i] = std::min(least_us_[i], contenders[i].take_turn(source_, input_, outputs_[i]));
    }
  }

  // varve's least time, and each other contender's as a multiple of it.
  std::string result() const {
    std::vector<double> ratios;
    for (size_t i = 1; i < outputs_.size(); ++i) {
      require_close(outputs_[0], outputs_[i]);
      ratios.push_back(least_us_[i] / least_us_[0]);
    }
    if (ratios.empty()) return fmt::format("{:.0f}", least_us_[0]);
    return fmt::format("{:.0f} ({:.2f})", least_us_[0], fmt::join(ratios, ", "));
  }

 private:
  Source source_;
  std::vector<float> input_;
  std::vector<std::vector<float>> outputs_;
  std::vector<double> least_us_;
};

void print_row(const ops::Matrix& shape, cpu::Isa isa, const IkLibrary& peer) {
  std::vector<std::byte> weights(shape.rows * row_bytes(shape.type, shape.columns));
  quant::fill_random(shape.type, 0, 0.02F, weights);
  // Quantisers never write -128, and the peer counts on that.
  if (shape.type == TensorType::q8_0) std::ranges::replace(weights, std::byte{128}, std::byte{129});
  std::vector<Contender> contenders;
  contenders.emplace_back(own_product(shape, isa), weights);
  if (IkLibrary::has(shape.type)) {
    contenders.emplace_back(peer.product(shape), weights);
    Multiply repacked = peer.repacked_product(shape, weights);
    contenders.emplace_back(std::move(repacked), weights);
  }
  std::vector<Race> races;
  for (const Source source : {Source::ram, Source::cache}) {
    for (const int32_t tokens : kTokenCounts)
      races.emplace_back(shape, source, tokens, contenders.size());
  }
  // All races are spread over the row's whole time, so that each meets the machine's quiet moments.
  for (int32_t turn = 0; turn < kTurns; ++turn) {
    for (Race& race : races) race.take_turns(contenders);
  }
  fmt::print("| {} {} |", info_of(shape.type).name, shape.rows < shape.columns ? "gate" : "down");
  for (const Race& race : races) fmt::print(" {} |", race.result());
  fmt::print("\n");
}

void compare(std::span<char*> arguments) {
  if (arguments.size() < 2) throw std::runtime_error(kUsage);
  const cpu::Isa isa =
      arguments[0] == to_string(cpu::Isa::avx2) ? cpu::Isa::avx2 : cpu::Isa::avx512;
  if (arguments[0] != to_string(isa)) throw std::runtime_error(kUsage);
  if (isa > cpu::best_isa()) throw std::runtime_error("this processor lacks that instruction set");
  std::vector<ops::Matrix> shapes;
  for (const std::string_view name : arguments.subspan(2)) {
    const size_t before = shapes.size();
    std::ranges::copy_if(kShapes, std::back_inserter(shapes),
                         [&](const ops::Matrix& each) { return info_of(each.type).name == name; });
    if (shapes.size() == before) throw std::runtime_error(fmt::format("no expert is {}", name));
  }
  if (shapes.empty()) shapes.assign(std::begin(kShapes), std::end(kShapes));

  const IkLibrary peer(arguments[1]);
  fmt::print(
      "varve's microseconds (the peer's time as a multiple, and the same with repacked weights)\n"
      "| Matrix | RAM, 1 token | 4 | 16 | Cache, 1 token | 4 | 16 |\n"
      "|---|---|---|---|---|---|---|\n");
  for (const ops::Matrix& shape : shapes) print_row(shape, isa, peer);
}

}  // namespace
}  // namespace varve::peers

int main(int argc, char** argv) {
  try {
    varve::peers::compare(std::span(argv, argc).subspan(1));
  } catch (const std::runtime_error& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 2;
  }
}

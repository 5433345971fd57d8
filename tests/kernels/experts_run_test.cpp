// Which operations share the launches of routed experts.
#include "engine/seam/gpu/experts_run.h"

#include <gtest/gtest.h>

namespace varve::gpu {
namespace {

class ExpertsRunTest : public testing::Test {
 protected:
  static constexpr int32_t kWidth = 256;

  Out<float> place(size_t index) { return {&memory_[index * kWidth], kWidth}; }
  Operation product(size_t from, size_t to) {
    return {ops::MatMul{
        .rows = 1, .input = place(from), .products = {{kMatrix, place(to)}}, .product_count = 1}};
  }
  Operation gated(size_t from, size_t to) {
    return {ops::GatedMatMul{
        .rows = 1, .input = place(from), .gate = kMatrix, .up = kMatrix, .output = place(to)}};
  }
  // From place 0 to place 1, with its scratch in place 9.
  Operation experts() {
    return {ops::Experts{.rows = 1,
                         .input = place(0),
                         .gate = {.columns = kWidth},
                         .outputs = place(1),
                         .scratch = place(9).bytes()}};
  }

  // How many others go with the first launch and with the second, or "alone".
  static std::string shape_of(const std::vector<Operation>& operations) {
    const std::optional<ExpertsRun> run = find_experts_run(operations);
    if (!run) return "alone";
    return std::to_string(run->with_first.size()) + "+" + std::to_string(run->with_second.size());
  }

 private:
  static constexpr ops::Matrix kMatrix{TensorType::q8_0, kWidth, kWidth};
  std::vector<float> memory_ = std::vector<float>(size_t{10} * kWidth);
};

TEST_F(ExpertsRunTest, TakesASharedExpertAndARouterInAnyOrder) {
  for (int32_t place = 0; place <= 3; ++place) {
    std::vector<Operation> operations = {gated(0, 2), product(2, 3), product(0, 4)};
    operations.insert(operations.begin() + place, experts());
    EXPECT_EQ(shape_of(operations), "1+2") << place;
  }
}

TEST_F(ExpertsRunTest, NeedsNoSharedExpert) {
  EXPECT_EQ(shape_of({experts(), product(0, 4), {ops::RaiseFlag{}}, product(0, 5)}), "0+1");
  EXPECT_EQ(shape_of({experts(), experts()}), "0+0");
}

TEST_F(ExpertsRunTest, LeavesOutWhatMustWait) {
  EXPECT_EQ(shape_of({product(2, 0), experts()}), "alone");               // makes their input
  EXPECT_EQ(shape_of({experts(), product(1, 2)}), "0+0");                 // reads their output
  EXPECT_EQ(shape_of({experts(), product(2, 0)}), "0+0");                 // overwrites their input
  EXPECT_EQ(shape_of({experts(), product(0, 9)}), "0+0");                 // lies in their scratch
  EXPECT_EQ(shape_of({experts(), product(0, 2), product(0, 2)}), "0+1");  // one output
  EXPECT_EQ(shape_of({experts(), gated(0, 2), product(2, 3), product(3, 4)}),
            "1+1");  // a third step
}

TEST_F(ExpertsRunTest, FillsNoLaunchPastItsMatrices) {
  std::vector<Operation> operations = {experts()};
  for (size_t to = 2; to < 9; ++to) operations.push_back(product(0, to));
  EXPECT_EQ(shape_of(operations), "0+4");
}

}  // namespace
}  // namespace varve::gpu

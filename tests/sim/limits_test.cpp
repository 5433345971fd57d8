// What a GPU refuses, by the rules that the real and the simulated one share.
#include <gmock/gmock.h>

#include "engine/seam/gpu_limits.h"
#include "tests/sim/on_rig.h"
#include "tests/support/results.h"

namespace varve::sim {
namespace {

// Of weights at a made-up address.
Operation product_of(TensorType type, int32_t columns, uintptr_t address = 0) {
  const ops::Matrix weights{type, 8, columns, {std::bit_cast<const std::byte*>(address)}};
  return {ops::MatMul{.rows = 1, .products = {{weights}}, .product_count = 1}};
}

Operation attention_of(int32_t heads, int32_t kv_heads, int32_t head_size) {
  return {ops::Attention{.heads = heads, .kv = {.kv_heads = kv_heads, .head_size = head_size}}};
}

TEST(GpuLimits, TakeAnyTwoTypesAndAnyFirstRow) {
  for (const TensorTypeInfo& gate : kTensorTypes) {
    for (int32_t row = 0; row < 16; ++row) {
      const int32_t columns = 3 * gate.block_weights;
      must(check_gpu_limits(product_of(gate.type, columns, row * row_bytes(gate.type, columns))));
    }
    for (const TensorTypeInfo& up : kTensorTypes) {
      must(check_gpu_limits(
          {ops::GatedMatMul{.gate = {gate.type, 8, 8192}, .up = {up.type, 8, 8192}}}));
      must(check_gpu_limits({ops::Experts{.gate = {gate.type, 768, 2560},
                                          .up = {up.type, 768, 2560},
                                          .down = {up.type, 2560, 768}}}));
    }
  }
}

TEST(GpuLimits, TakeTheHeadsOfPublishedModels) {
  must(check_gpu_limits(attention_of(28, 4, 128)));  // Qwen2.5-7B
  must(check_gpu_limits(attention_of(14, 2, 64)));   // Qwen2.5-0.5B
  must(check_gpu_limits(attention_of(16, 2, 256)));  // Qwen3-Next
}

TEST(GpuLimits, NameTheOperationAndTheReason) {
  const std::pair<Operation, std::string> refused[] = {
      {attention_of(8, 2, 96), "cannot run attention: its head size is 96"},
      {attention_of(7, 2, 64), "its 7 heads do not share 2 KV heads evenly"},
      {product_of(TensorType::q4_k, 256, 8),
       "cannot run matmul: its weights must be aligned to 16"},
      {product_of(TensorType::q4_k, 320), "not whole blocks of Q4_K"},
      {product_of(TensorType::q8_0, 32768), "need 71 KiB of shared memory, and the card has 64"},
      {{ops::DeltaNet{.value_heads = 4, .head_size = 256}}, "its head size is 256"},
      {{ops::DeltaNet{.value_heads = 130, .head_size = 128}}, "130 value heads"},
      {{ops::HyperUpdate{.width = 12}}, "its width is 12, not a multiple of 8"},
      {{ops::Sample{.vocabulary = 2'000'000}}, "the limit is 1048576"},
      {{ops::PageIn{}}, "only the CPU"},
  };
  for (const auto& [operation, reason] : refused) {
    EXPECT_TRUE(fails_with(check_gpu_limits(operation), ErrorCode::unsupported, reason));
  }
}

TEST(SimulatedDevice, RefusesWhatItsCardWould) {
  const Operation wide = product_of(TensorType::q8_0, 32768);
  SimulatedHardware small({must(find_profile("small"))});
  on_rig(small, [&](Rig& rig) {
    for (const Status& status :
         {check_gpu_limits(wide, rig.device().info().shared_bytes),
          rig.lane().stream().submit(wide), rig.device().create_graph({&wide, 1}).status()}) {
      EXPECT_TRUE(fails_with(status, ErrorCode::unsupported, "shared memory"));
    }
  });
  EXPECT_EQ(small.violations(), "");

  SimulatedHardware larger({must(find_profile("rtx-5070"))});
  on_rig(larger, [&](Rig& rig) { must(check_gpu_limits(wide, rig.device().info().shared_bytes)); });
}

}  // namespace
}  // namespace varve::sim

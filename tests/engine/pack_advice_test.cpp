#include "engine/experts/pack_advice.h"

#include <gmock/gmock.h>

namespace varve::experts {
namespace {

TEST(PackAdvice, TakesTheBestPackThatFits) {
  struct Machine {
    uint64_t vram_gib, ram_gib;
    const char* pack;
    const char* reason;
  };
  for (const Machine& machine : {Machine{11, 64, "IQ3_S", "fit in RAM"},
                                 {11, 48, "IQ3_XXS", "fit in RAM"},
                                 {11, 128, "UD-Q4_K_XL", "fit in RAM"},
                                 {5, 128, "IQ3_XXS", "fit in RAM"},
                                 {79, 16, "UD-Q4_K_XL", "fit in VRAM"},
                                 {11, 32, "Q2_0", "partly read from disk"},
                                 {0, 48, "IQ2_XS", "fit in RAM"},
                                 {3, 64, "", "needs 4.8 GB of VRAM"}}) {
    const auto vram = machine.vram_gib > 0 ? std::optional(machine.vram_gib * kGiB) : std::nullopt;
    const PackAdvice advice =
        recommend_pack(vram, {machine.ram_gib * kGiB, (machine.ram_gib - 2) * kGiB});
    EXPECT_EQ(advice.pack, machine.pack) << machine.vram_gib << " " << machine.ram_gib;
    EXPECT_THAT(advice.reason, testing::HasSubstr(machine.reason));
  }
}

}  // namespace
}  // namespace varve::experts

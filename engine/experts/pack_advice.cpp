#include "engine/experts/pack_advice.h"

#include <array>

#include "engine/experts/plan.h"

namespace varve::experts {
namespace {

// In gigabytes of 10^9 bytes, as the published files have them.
struct Pack {
  const char* name;
  double files;
  double experts;
  double dense;  // all but the experts and the n-gram table
};

constexpr std::array kPacks = {
    Pack{"UD-Q4_K_XL", 111.3, 77.0, 5.5}, Pack{"IQ3_S", 83.6, 50.3, 4.5},
    Pack{"IQ3_XXS", 75.8, 42.9, 4.1},     Pack{"IQ2_XS", 68.0, 35.5, 3.8},
    Pack{"Q2_0", 66.4, 34.0, 3.6},
};
// One context of 32,768 tokens, its state, and a short chunk.
constexpr double kLeastWorkingGigabytes = 1.2;

}  // namespace

PackAdvice recommend_pack(std::optional<uint64_t> vram_bytes, MemoryReading ram) {
  const double ram_gb = static_cast<double>(ram_for_experts(ram)) / 1e9;
  const double device_gb = vram_bytes ? static_cast<double>(*vram_bytes) / 1e9 : ram_gb;
  for (const Pack& pack : kPacks) {
    const double spare_gb = device_gb - pack.dense - kLeastWorkingGigabytes;
    const bool on_device = pack.experts <= spare_gb;
    if (on_device || (vram_bytes && spare_gb >= 0 && pack.experts <= ram_gb)) {
      return {pack.name,
              fmt::format("its {:.0f} GB of experts fit in {}; the download is {:.0f} GB",
                          pack.experts, on_device && vram_bytes ? "VRAM" : "RAM", pack.files)};
    }
  }
  const Pack& smallest = kPacks.back();
  if (const double least_gb = smallest.dense + kLeastWorkingGigabytes; device_gb < least_gb) {
    return {"", fmt::format("the smallest needs {:.1f} GB of {}, and {:.1f} GB can be used",
                            least_gb, vram_bytes ? "VRAM" : "RAM", device_gb)};
  }
  return {
      smallest.name,
      fmt::format("it is the smallest, but with {:.0f} GB of free RAM its {:.0f} GB of experts are "
                  "partly read from disk, which is slow; the download is {:.0f} GB",
                  ram_gb, smallest.experts, smallest.files)};
}

}  // namespace varve::experts

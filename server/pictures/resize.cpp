#include "server/pictures/resize.h"

#include <algorithm>
#include <cmath>

namespace varve::pictures {
namespace {

double catmull_rom(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// The consecutive old places that make up a new one.
struct Blend {
  int64_t first = 0;
  std::vector<float> weights;
};

// When shrinking, the filter widens so that every old place counts.
std::vector<Blend> blends_for(int32_t from, int32_t to) {
  const double step = static_cast<double>(from) / to;
  const double width = std::max(step, 1.0);
  std::vector<Blend> blends(to);
  for (int32_t place = 0; place < to; ++place) {
    Blend& blend = blends[place];
    const double centre = (place + 0.5) * step;
    blend.first = std::max<int64_t>(std::llround(centre - 2 * width), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + 2 * width), from);
    float total = 0;
    for (int64_t old = blend.first; old < end; ++old) {
      const double distance = (static_cast<double>(old) + 0.5 - centre) / width;
      total += blend.weights.emplace_back(static_cast<float>(catmull_rom(distance)));
    }
    for (float& weight : blend.weights) weight /= total;
  }
  return blends;
}

// Resamples the middle index of [lines][from][run].
std::vector<uint8_t> resample(std::span<const uint8_t> bytes, int32_t from, int32_t to, int64_t run,
                              Budget& budget) {
  const std::vector<Blend> blends = blends_for(from, to);
  std::vector<uint8_t> result(bytes.size() / from * to);
  uint8_t* output = result.data();
  for (size_t line = 0; line < bytes.size(); line += from * run) {
    for (const Blend& blend : blends) {
      budget.spend(0);
      for (int64_t i = 0; i < run; ++i) {
        size_t at = line + blend.first * run + i;
        float sum = 0.5F;
        for (const float weight : blend.weights) {
          sum += weight * static_cast<float>(bytes[at]);
          at += run;
        }
        *output++ = static_cast<uint8_t>(std::clamp(sum, 0.0F, 255.0F));
      }
    }
  }
  return result;
}

}  // namespace

std::vector<uint8_t> resize(std::span<const uint8_t> pixels, Size from, Size to, Budget& budget) {
  return resample(resample(pixels, from.width, to.width, 3, budget), from.height, to.height,
                  3 * to.width, budget);
}

}  // namespace varve::pictures

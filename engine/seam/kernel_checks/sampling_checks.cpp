#include <algorithm>
#include <cmath>

#include "engine/seam/kernel_checks/support.h"

namespace varve::kernel_checks {
namespace {

constexpr int32_t kRows = 6;

struct SamplingCase {
  int32_t vocabulary = 0;
  std::vector<float> logits;
  std::vector<ops::SampleRequest> requests;
  std::vector<ops::LogitAdjustment> adjustments;
  std::vector<uint32_t> masks;

  Result<std::vector<ops::Sampled>> run(Device& device, Instant deadline) const {
    Workbench bench(device, deadline);
    const Out<ops::Sampled> results = bench.poisoned<ops::Sampled>(kRows);
    bench.run(ops::Sample{bench.upload(logits), bench.upload(requests), bench.upload(adjustments),
                          bench.upload(masks), results, vocabulary,
                          bench.poisoned<std::byte>(ops::sample_scratch_bytes(kRows, vocabulary))});
    std::vector<ops::Sampled> sampled = bench.download(results);
    VARVE_TRY(bench.status());
    return sampled;
  }
};

// Flat or steep, with or without ties, a few favourites, and rarely a NaN.
void add_logits(Random& random, SamplingCase& c) {
  std::vector<float> logits = random_floats(random, c.vocabulary, 0.1F * (1 << random.below(9)));
  for (uint64_t i = random.below(30); i > 0; --i) {
    logits[random.below(c.vocabulary)] += static_cast<float>(12 * random.unit());
  }
  if (random.chance(0.3)) {
    for (float& logit : logits) logit = std::round(logit);
  }
  if (random.chance(0.05)) logits[random.below(c.vocabulary)] = NAN;
  c.logits.insert(c.logits.end(), logits.begin(), logits.end());
}

void add_request(Random& random, SamplingCase& c) {
  const auto sometimes = [&](double value, double otherwise) {
    return static_cast<float>(random.chance(0.5) ? value : otherwise);
  };
  ops::SampleRequest request{.seed = random.next()};
  request.position = static_cast<int32_t>(random.below(100000));
  request.temperature = random.chance(0.2) ? 0 : sometimes(2 * random.unit(), 1);
  request.top_k = static_cast<int32_t>(sometimes(random.below(2 << random.below(12)), 0));
  request.top_p = sometimes(random.unit(), 1);
  request.min_p = sometimes(random.unit() / 4, 0);
  request.alternatives =
      static_cast<int32_t>(sometimes(random.below(ops::kMaxAlternatives + 1), 0));
  request.first_adjustment = static_cast<int32_t>(c.adjustments.size());
  const int64_t gap = random.chance(0.5) ? 200 : 2 * c.vocabulary;
  for (int64_t token = random.between(0, gap); token < c.vocabulary;
       token += random.between(1, gap)) {
    c.adjustments.push_back(
        {static_cast<int32_t>(token), sometimes(1.3, 1), sometimes(8 * random.unit() - 4, 0)});
    ++request.adjustment_count;
  }
  if (random.chance(0.3)) request.mask = static_cast<int32_t>(c.requests.size());
  for (int32_t first = 0; first < c.vocabulary; first += 32) {
    c.masks.push_back(static_cast<uint32_t>(random.next()) | (first == 0 ? 1 : 0));
  }
  c.requests.push_back(request);
}

std::string describe(const ops::Sampled& sampled, int32_t alternatives) {
  if (sampled.non_finite != 0) return fmt::format("{} logits not finite", sampled.non_finite);
  std::string text = fmt::format("token {} at {}, hash {:x}", sampled.chosen.token,
                                 sampled.chosen.logprob, sampled.logit_hash);
  for (const ops::TokenLogprob& other : std::span(sampled.alternatives, alternatives)) {
    text += fmt::format(", {} at {}", other.token, other.logprob + 0.0F);
  }
  return text;
}

Status check_sample(const Trial& trial) {
  Random random = pick_random(trial);
  SamplingCase c{.vocabulary = trial.pick(0, 3) == 3 ? 248320 : trial.pick(1, 5000)};
  for (int32_t row = 0; row < kRows; ++row) {
    add_logits(random, c);
    add_request(random, c);
  }
  VARVE_ASSIGN(const auto expected, c.run(trial.reference, trial.deadline));
  VARVE_ASSIGN(const auto actual, c.run(trial.subject, trial.deadline));
  for (int32_t row = 0; row < kRows; ++row) {
    const ops::SampleRequest& request = c.requests[row];
    const int32_t alternatives = std::min(request.alternatives, c.vocabulary);
    const std::string wanted = describe(expected[row], alternatives);
    const std::string got = describe(actual[row], alternatives);
    if (got == wanted) continue;
    return make_error(ErrorCode::internal,
                      "{} tokens, temperature {}, top-k {}, top-p {}, min-p {}: {}, not {}",
                      c.vocabulary, request.temperature, request.top_k, request.top_p,
                      request.min_p, got, wanted);
  }
  return {};
}

}  // namespace

void add_sampling_checks(std::vector<Check>& checks) { checks.push_back({"sample", check_sample}); }

}  // namespace varve::kernel_checks

#include "engine/generate/infill_sampler.h"

#include <algorithm>
#include <cmath>

#include "engine/seam/random.h"

namespace varve {
namespace {

// Text needs this much support to be suggested at all.
constexpr double kLeastSupport = 0.2;
// The end wins if, for each candidate, it has more than this part of the text's probability.
constexpr double kEndOdds = 1.0 / 3;

struct Candidate {
  wire::Alternative token;
  std::string_view bytes;
  bool ends = false;
  double weight = 0;
  double support = 0;  // its weight, and that of the tokens that begin as it does
};

using Candidates = std::vector<Candidate>;

double total(const Candidates& candidates, double Candidate::* amount) {
  double sum = 0;
  for (const Candidate& candidate : candidates) sum += candidate.*amount;
  return sum;
}

void apply_top_p_and_min_p(const wire::Sampling& sampling, Candidates& candidates) {
  const double wanted = sampling.top_p * total(candidates, &Candidate::weight);
  size_t count = 1;
  for (double kept = candidates[0].weight; count < candidates.size(); ++count) {
    if (kept >= wanted || candidates[count].weight < sampling.min_p * candidates[0].weight) break;
    kept += candidates[count].weight;
  }
  candidates.resize(count);
}

// Of two tokens of which one starts the other, the likelier takes the support of both.
void pool_common_starts(Candidates& candidates) {
  for (Candidate& start : candidates) {
    for (Candidate& longer : candidates) {
      if (&start == &longer || start.support == 0 || longer.support == 0) continue;
      if (start.bytes.empty() || !longer.bytes.starts_with(start.bytes)) continue;
      const bool start_wins = start.support >= longer.support;
      (start_wins ? start : longer).support += (start_wins ? longer : start).support;
      (start_wins ? longer : start).support = 0;
    }
  }
}

// Returns how much text is left.
int64_t drop_text_below(double share, Candidates& candidates) {
  const double least = share * total(candidates, &Candidate::support);
  std::erase_if(candidates, [&](const Candidate& one) { return !one.ends && one.support < least; });
  return std::ranges::count(candidates, false, &Candidate::ends);
}

wire::Alternative draw(const Candidates& candidates, uint64_t seed, int32_t position) {
  double rest =
      Random(seed).derive("infill", position).unit() * total(candidates, &Candidate::weight);
  for (const Candidate& candidate : candidates) {
    rest -= candidate.weight;
    if (rest < 0) return candidate.token;
  }
  return candidates.back().token;
}

}  // namespace

wire::Alternative sample_for_infill(std::span<const wire::Alternative> likeliest,
                                    const wire::Submit& request, int32_t position,
                                    const gguf::Vocabulary& vocabulary) {
  Candidates candidates;
  for (const wire::Alternative& token : likeliest) {
    const bool ends = std::ranges::count(request.stop_tokens, token.token) > 0;
    const double weight = std::exp(token.logprob - likeliest[0].logprob);
    candidates.push_back(
        {token, ends ? "" : vocabulary.answer_bytes(token.token), ends, weight, weight});
  }
  apply_top_p_and_min_p(request.sampling, candidates);

  double end_weight = 0;
  for (const Candidate& candidate : candidates) end_weight += candidate.ends ? candidate.weight : 0;
  const double text_weight = total(candidates, &Candidate::weight) - end_weight;
  if (end_weight * static_cast<double>(candidates.size()) > kEndOdds * text_weight) {
    return std::ranges::find(candidates, true, &Candidate::ends)->token;
  }
  pool_common_starts(candidates);
  const int64_t texts = drop_text_below(kLeastSupport, candidates);
  if (texts == 0) return {request.stop_tokens.front(), likeliest.back().logprob};
  drop_text_below(1.0 / static_cast<double>(texts + 1), candidates);
  return draw(candidates, request.sampling.seed, position);
}

}  // namespace varve

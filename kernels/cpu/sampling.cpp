// Sample, by the steps in kernels/sampling_math.h. A worker owns whole rows. Nothing is sorted:
// top-k and top-p are thresholds on integer weights, which are found a bit at a time by counting.
// The weights have 30 bits, so a token less than 2^-31 times as likely as the best is never drawn.

#include "kernels/cpu/operations.h"
#include "kernels/cpu/ranking.h"
#include "kernels/sampling_math.h"

namespace varve::cpu {
namespace {

// Searches skip this many tokens at a time.
constexpr int32_t kBlockTokens = 256;

class Sampler {
 public:
  Sampler(const ops::Sample& op, int64_t row, const Routines& routines)
      : op_(op),
        request_(op.requests.data[row]),
        routines_(routines),
        count_(op.vocabulary),
        logits_(op.logits.data + row * count_),
        weights_(op.scratch.as<uint32_t>().data + 2 * row * count_),
        spare_(weights_ + count_) {}

  ops::Sampled sample() {
    const LogitSummary summary = routines_.summarize(logits_, count_);
    ops::Sampled result{.logit_hash = summary.hash, .non_finite = summary.non_finite};
    if (summary.non_finite > 0) return result;

    routines_.weigh(logits_, count_, summary.largest, 1, weights_);
    const uint64_t total = routines_.tally(weights_, count_, 0).sum;
    const auto describe = [&](int32_t token) {
      return ops::TokenLogprob{token, math::logprob(logits_[token], summary.largest, total)};
    };
    result.chosen = describe(choose(summary.largest));
    int32_t best[ops::kMaxAlternatives];
    const int32_t wanted = std::min({request_.alternatives, ops::kMaxAlternatives, count_});
    find_largest(logits_, std::span(best, wanted));
    std::transform(best, best + wanted, result.alternatives, describe);
    return result;
  }

 private:
  int32_t block_size(int32_t first) const { return std::min(kBlockTokens, count_ - first); }

  // Largest first, and among equals the lowest id.
  void find_largest(const float* logits, std::span<int32_t> best) const {
    if (best.empty()) return;
    Ranking ranking(logits, best);
    for (int32_t first = 0; first < count_; first += kBlockTokens) {
      if (!ranking.would_take(routines_.largest(logits + first, block_size(first)))) continue;
      for (int32_t token = first; token < first + block_size(first); ++token) ranking.offer(token);
    }
  }

  const float* adjusted_logits() {
    if (request_.adjustment_count == 0 && request_.mask < 0) return logits_;
    auto* logits = reinterpret_cast<float*>(spare_);
    std::copy_n(logits_, count_, logits);
    for (int32_t i = 0; i < request_.adjustment_count; ++i) {
      const auto [token, penalty, bias] = op_.adjustments.data[request_.first_adjustment + i];
      logits[token] = math::adjusted_logit(logits[token], penalty, bias);
    }
    if (request_.mask < 0) return logits;
    const uint32_t* mask = op_.masks.data + int64_t{request_.mask} * ((count_ + 31) / 32);
    for (int32_t first = 0; first < count_; first += 32) {
      for (uint32_t banned = ~mask[first / 32]; banned != 0; banned &= banned - 1) {
        const int32_t token = first + __builtin_ctz(banned);
        if (token < count_) logits[token] = -math::kInfinity;
      }
    }
    return logits;
  }

  // `weights_` holds the weights of the model's own logits, whose maximum is `own_largest`.
  int32_t choose(float own_largest) {
    const float* logits = adjusted_logits();
    if (request_.temperature <= 0) {
      int32_t token = 0;
      find_largest(logits, std::span(&token, 1));
      return token;
    }
    if (logits != logits_ || request_.temperature != 1) {
      const float largest = logits == logits_ ? own_largest : routines_.largest(logits, count_);
      routines_.weigh(logits, count_, largest, 1 / request_.temperature, weights_);
    }
    candidates_ = {weights_, static_cast<size_t>(count_)};
    uint32_t least = 0;
    if (request_.top_k > 0) {
      least = highest_threshold([&](Tally kept) { return kept.count >= request_.top_k; });
    }
    if (request_.top_p < 1) {
      const uint64_t mass = math::top_p_mass(request_.top_p, tally(least).sum);
      least = highest_threshold([&](Tally kept) { return kept.sum >= mass; });
    }
    return draw(std::max(least, math::min_p_weight(request_.min_p)));
  }

  Tally tally(uint32_t least) const {
    return routines_.tally(candidates_.data(), static_cast<int32_t>(candidates_.size()), least);
  }

  // The highest threshold that keeps enough, or 0; found bit by bit. On the way it drops the
  // candidates that are known to lie below it, if they are many.
  uint32_t highest_threshold(auto&& is_enough) {
    uint32_t threshold = 0;
    for (uint32_t bit = math::kFullWeight; bit != 0; bit /= 2) {
      const Tally kept = tally(threshold | bit);
      if (!is_enough(kept)) continue;
      threshold |= bit;
      if (kept.count * size_t{8} > candidates_.size()) continue;
      size_t count = 0;
      for (const uint32_t weight : candidates_) {
        if (weight >= threshold) spare_[count++] = weight;
      }
      candidates_ = {spare_, count};
    }
    return threshold;
  }

  int32_t draw(uint32_t least) const {
    uint64_t rest = math::sampling_target(request_.seed, request_.position, tally(least).sum);
    int32_t token = 0;
    for (; token + kBlockTokens < count_; token += kBlockTokens) {
      const uint64_t block = routines_.tally(weights_ + token, kBlockTokens, least).sum;
      if (block > rest) break;
      rest -= block;
    }
    for (; token + 1 < count_; ++token) {
      if (weights_[token] < least) continue;
      if (weights_[token] > rest) break;
      rest -= weights_[token];
    }
    return token;
  }

  const ops::Sample& op_;
  const ops::SampleRequest& request_;
  const Routines& routines_;
  int32_t count_;
  const float* logits_;
  uint32_t* weights_;
  uint32_t* spare_;                       // first for adjusted logits, then for candidates
  std::span<const uint32_t> candidates_;  // every weight that a filter may still keep
};

}  // namespace

int32_t shares(const ops::Sample& op, int32_t /*phase*/) {
  return shares_for(op.logits.size_bytes() * 4, op.requests.count);
}

void run(const ops::Sample& op, const Task& task) {
  const Range part = part_of(op.requests.count, task.share);
  for (int64_t row = part.begin; row < part.end; ++row) {
    op.results.data[row] = Sampler(op, row, task.routines).sample();
  }
}

}  // namespace varve::cpu

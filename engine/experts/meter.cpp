#include "engine/experts/meter.h"

namespace varve::experts {

Meter::Meter(Device& device, Staged<uint32_t> totals, Out<uint32_t> host_tally,
             uint64_t choices_per_token)
    : device_(device),
      totals_(totals),
      host_tally_(host_tally),
      choices_per_token_(choices_per_token),
      counted_(totals.device.count),
      earlier_table_(counted_.size() / 2),
      table_(counted_.size() / 2),
      usage_{std::vector<uint64_t>(counted_.size() / 2)} {
  device_.write(host_tally_, std::span(&std::as_const(counted_tally_), 1));
}

void Meter::request(Program& program, const std::vector<ops::CachedExpert>& table) {
  VARVE_CHECK(!requested_);
  program.add(totals_.download(totals_.device.count));
  device_.read(host_tally_, std::span(&tally_at_request_, 1));
  requested_ = true;
  earlier_table_.swap(table_);
  table_ = table;
}

void Meter::collect(CachePolicy& policy) {
  if (!requested_) return;
  requested_ = false;
  std::vector<uint32_t> totals(counted_.size());
  device_.read(totals_.pinned, totals);
  const size_t experts = usage_.choices.size();
  std::vector<uint32_t> choices(experts);
  for (const ops::Pass pass : {ops::Pass::prefill, ops::Pass::decode}) {
    const size_t first = static_cast<size_t>(pass) * experts;
    uint64_t sum = 0;
    for (size_t expert = 0; expert < experts; ++expert) {
      sum += choices[expert] = totals[first + expert] - counted_[first + expert];
      usage_.choices[expert] += choices[expert];
    }
    policy.observe(choices, (sum + choices_per_token_ - 1) / choices_per_token_);
  }
  // `choices` is now decode's.
  for (size_t expert = 0; expert < experts; ++expert) {
    usage_.decode_choices += choices[expert];
    usage_.decode_hits += earlier_table_[expert].data == nullptr ? 0 : choices[expert];
  }
  usage_.decode_on_host += tally_at_request_ - std::exchange(counted_tally_, tally_at_request_);
  counted_.swap(totals);
}

}  // namespace varve::experts

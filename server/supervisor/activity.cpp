#include "server/supervisor/activity.h"

namespace varve::supervisor {
namespace {

double rate(int32_t tokens, Duration time) {
  return time > Duration::zero() ? tokens / to_seconds(time) : 0;
}

template <class T>
void keep(std::deque<T>& newest, const T& item) {
  newest.push_front(item);
  if (newest.size() > Activity::kKept) newest.pop_back();
}

}  // namespace

Duration JobFigures::prompt_time() const {
  return started ? first_token.value_or(latest) - *started : Duration::zero();
}

Duration JobFigures::decode_time() const {
  return first_token ? latest - *first_token : Duration::zero();
}

double JobFigures::prompt_tokens_per_s() const {
  return rate(tokens_read - reused_tokens, prompt_time());
}

// The first token comes out of reading the prompt.
double JobFigures::decode_tokens_per_s() const { return rate(generated - 1, decode_time()); }

std::string describe_ending(const JobFigures& job) {
  const Ending& ending = *job.ending;
  std::string line = fmt::format("request {}: {}", job.id, to_string(ending.outcome));
  if (job.started) {
    line += fmt::format(
        ": prompt of {} tokens, {} reused, {} read in {:.2f} s ({:.1f} tok/s); {} generated in "
        "{:.2f} s ({:.1f} tok/s)",
        job.prompt_tokens, job.reused_tokens, job.tokens_read - job.reused_tokens,
        to_seconds(job.prompt_time()), job.prompt_tokens_per_s(), job.generated,
        to_seconds(job.decode_time()), job.decode_tokens_per_s());
  }
  if (!ending.error.message.empty()) line += ": " + ending.error.message;
  return line;
}

void Activity::add(const JobFigures& job) {
  ++requests.at(static_cast<size_t>(job.ending->outcome));
  if (job.ending->outcome == Outcome::rejected) return;
  prompt_tokens += job.tokens_read;
  reused_tokens += job.reused_tokens;
  generated_tokens += job.generated;
  drafts_tried += job.drafts_tried;
  drafts_accepted += job.drafts_accepted;
  prompt_time += job.prompt_time();
  decode_time += job.decode_time();
  keep(recent, job);
}

void Activity::add(const Failure& failure) { keep(failures, failure); }

}  // namespace varve::supervisor

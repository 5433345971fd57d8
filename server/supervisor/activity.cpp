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

std::string describe_ending(const JobFigures& figures) {
  const Ending& ending = *figures.ending;
  std::string line = fmt::format("request {}: {}", figures.id, to_string(ending.outcome));
  if (figures.started) {
    line += fmt::format(
        ": prompt of {} tokens, {} reused, {} read in {:.2f} s ({:.1f} tok/s); {} generated in "
        "{:.2f} s ({:.1f} tok/s)",
        figures.prompt_tokens, figures.reused_tokens, figures.tokens_read - figures.reused_tokens,
        to_seconds(figures.prompt_time()), figures.prompt_tokens_per_s(), figures.generated,
        to_seconds(figures.decode_time()), figures.decode_tokens_per_s());
  }
  if (!ending.error.message.empty()) line += ": " + ending.error.message;
  return line;
}

void log_ending(Runtime& runtime, const JobFigures& figures) {
  const Ending& ending = *figures.ending;
  LogFields fields = {{"request", figures.id}, {"outcome", to_string(ending.outcome)}};
  if (figures.started) {
    fields.insert(fields.end(), {{"prompt_tokens", figures.prompt_tokens},
                                 {"reused_tokens", figures.reused_tokens},
                                 {"generated_tokens", figures.generated},
                                 {"prompt_s", to_seconds(figures.prompt_time())},
                                 {"decode_s", to_seconds(figures.decode_time())}});
  }
  if (ending.error.message.empty()) {
    runtime.log(LogLevel::info, "request_ended", describe_ending(figures), fields);
  } else {
    runtime.log(LogLevel::warning, "request_ended", describe_ending(figures),
                fields_of(ending.error, std::move(fields)));
  }
}

void Activity::add(const JobFigures& figures) {
  ++requests.at(static_cast<size_t>(figures.ending->outcome));
  if (figures.ending->outcome == Outcome::rejected) return;
  prompt_tokens += figures.tokens_read;
  reused_tokens += figures.reused_tokens;
  generated_tokens += figures.generated;
  drafts_tried += figures.drafts_tried;
  drafts_accepted += figures.drafts_accepted;
  prompt_time += figures.prompt_time();
  decode_time += figures.decode_time();
  keep(recent, figures);
}

void Activity::add(const Failure& failure) { keep(failures, failure); }

}  // namespace varve::supervisor

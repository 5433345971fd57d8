#include "sim/import/read/server_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

#include "sim/import/read/symptoms.h"

namespace varve::importer {
namespace {

constexpr size_t kMaxOpen = 256;
// Strata's own watchdog waits as long, and a chunk of a prompt may take half of it.
constexpr double kSilenceInAPromptS = 60;
constexpr double kSilenceInAnAnswerS = 20;

Outcome outcome_of(std::string_view reason) {
  if (reason == "error") return Outcome::failed;
  return reason == "cancel" || reason == "disconnect" ? Outcome::cancelled : Outcome::completed;
}

}  // namespace

bool ServerLog::read(std::string_view line) {
  return read_prompt_progress(line) || read_answer_progress(line) || read_done(line) ||
         read_error(line) || read_restart(line);
}

bool ServerLog::read_prompt_progress(std::string_view line) {
  const auto found =
      patterns_.find("^reading the prompt: (?:<n> of )?<n> tokens(?:, <n> s so far)?", line);
  if (!found || !found->tokens(2) || found->count(1) > found->count(2)) return false;
  const Count read = found->tokens(1);
  const std::optional<double> age_s = found->number(3);
  const auto same = std::ranges::find_if(open_, [&](const Open& other) {
    return !other.is_decoding && request_of(other).prompt_tokens == found->tokens(2) &&
           other.age_s <= age_s.value_or(other.age_s);
  });
  Open& seen = same != open_.end() ? *same : open();
  Request& request = request_of(seen);
  request.prompt_tokens = found->tokens(2);
  // The first count includes what was reused, so only differences give a rate or a chunk.
  if (request.read_tokens && read >= request.read_tokens) {
    const int64_t step = *read - *request.read_tokens;
    if (age_s > seen.age_s) request.prompt_rates.push_back(step / (*age_s - seen.age_s));
    if (step > 0 && read != request.prompt_tokens)
      fill_in(evidence_.setup.chunk_tokens, Count(step));
  }
  if (read > request.read_tokens) seen.moved_at_s = age_s.value_or(seen.age_s);
  request.read_tokens = std::max(request.read_tokens, read);
  seen.age_s = age_s.value_or(seen.age_s);
  return true;
}

bool ServerLog::read_answer_progress(std::string_view line) {
  const auto found = patterns_.find(
      "^(?:thinking|answering|writing a tool call.{0,200}?|tool call complete): <n> of max <n> "
      "tokens, "
      "<f> tok/s, <n> s",
      line);
  if (!found || !found->tokens(1)) return false;
  const double age_s = *found->number(4);
  Open* seen = &likeliest(age_s);
  if (request_of(*seen).generated > found->tokens(1)) seen = &open();
  Request& request = request_of(*seen);
  // The logged rate is a mean since the first token, and hides a slowdown.
  if (!seen->is_decoding) {
    request.decode_rates.push_back(*found->number(3));
  } else if (age_s > seen->age_s) {
    request.decode_rates.push_back((*found->count(1) - *request.generated) / (age_s - seen->age_s));
  }
  const bool has_moved = std::exchange(request.generated, found->tokens(1)) != found->tokens(1);
  *seen = {seen->entry, age_s, true, has_moved ? age_s : seen->moved_at_s};
  down_.reset();
  return true;
}

bool ServerLog::read_done(std::string_view line) {
  const auto found = patterns_.find(R"(^done: <n> tokens in <n> s(?: \([^)]*(?:tok/s|speed)\))?)"
                                    R"((?: \((stop|length|tool_calls|cancel|error|disconnect)\b)?)",
                                    line);
  if (!found || !found->tokens(1)) return false;
  const bool is_error = found->text(3) == "error";
  const size_t entry =
      is_error && awaiting_done_ ? *awaiting_done_ : close(likeliest(*found->number(2)));
  awaiting_done_.reset();
  Request& request = *entries[entry].request;
  request.generated = found->tokens(1);
  request.seconds = found->number(2);
  if (!found->text(3).empty()) request.outcome = outcome_of(found->text(3));
  if (request.outcome == Outcome::completed) {
    last_error_.reset();
    down_.reset();
  }
  return true;
}

bool ServerLog::read_error(std::string_view line) {
  if (const auto error = patterns_.find("^the engine reported an error: (.*)", line)) {
    awaiting_done_ = close(likeliest(HUGE_VAL));
    last_error_ = {*awaiting_done_, failure_from(patterns_, error->text(1))};
  } else if (const auto stop = patterns_.find(
                 R"(^the engine stopped unexpectedly(?: \(exit code (-?\d{1,12})?)?(.*))", line)) {
    if (!awaiting_done_ || entries[*awaiting_done_].failure)
      awaiting_done_ = close(likeliest(HUGE_VAL));
    add_failure(*awaiting_done_, failure_from(patterns_, stop->text(2), stop->count(1)));
  } else {
    return false;
  }
  entries[*awaiting_done_].request->outcome = Outcome::failed;
  return true;
}

bool ServerLog::read_restart(std::string_view line) {
  if (line.starts_with("the engine is running again")) {
    down_.reset();
    last_error_.reset();
    return true;
  }
  const auto stopped =
      patterns_.find(R"(^the engine had stopped(?: \(exit code (-?\d{1,12}))?)", line);
  if (!stopped) return line.starts_with("starting the engine");
  if (!down_ && !last_error_) entries.emplace_back();
  add_failure(last_error_ ? last_error_->first : entries.size() - 1,
              failure_from(patterns_, "", stopped->count(1)));
  return true;
}

void ServerLog::finish() {
  for (const Open& request : open_) {
    const double still_s = request.age_s - request.moved_at_s;
    if (still_s < (request.is_decoding ? kSilenceInAnAnswerS : kSilenceInAPromptS)) continue;
    // Those that hang after an exit are taken for its waiters, and those with no count may be
    // queued.
    const auto before = std::span(entries).first(request.entry);
    const bool is_first =
        &request == &open_.front() && request.entry + open_.size() == entries.size();
    const bool has_a_count = request.is_decoding || request_of(request).read_tokens;
    const bool is_a_waiter = !has_a_count && std::ranges::any_of(before, &Entry::ends_engine);
    if (!is_a_waiter && !has_a_count && !is_first) continue;
    evidence_.facts.push_back(
        fmt::format("A request had shown no progress for {:.0f} s when the log ends", still_s));
    if (!is_a_waiter) entries[request.entry].failure = {.symptom = Symptom::silence};
    return;
  }
}

ServerLog::Open& ServerLog::open() {
  if (open_.size() == kMaxOpen) open_.erase(open_.begin());
  entries.push_back({.request = Request{.overlaps = !open_.empty()}});
  return open_.emplace_back(entries.size() - 1);
}

ServerLog::Open& ServerLog::likeliest(double age_s) {
  Open* best = nullptr;
  for (Open& other : open_) {
    if (other.age_s > age_s) continue;
    if (best != nullptr) {
      evidence_.note(
          "requests overlap and the server's lines do not name them; each line is given to the "
          "oldest that fits");
    }
    if (best == nullptr ||
        std::pair(other.is_decoding, other.age_s) > std::pair(best->is_decoding, best->age_s)) {
      best = &other;
    }
  }
  return best != nullptr ? *best : open();
}

size_t ServerLog::close(const Open& request) {
  const size_t entry = request.entry;
  std::erase_if(open_, [&](const Open& other) { return other.entry == entry; });
  return entry;
}

// Until the engine is back, every request that meets it tells of the same exit.
void ServerLog::add_failure(size_t entry, const Failure& failure) {
  if (!down_) down_ = entry;
  std::optional<Failure>& known = entries[*down_].failure;
  fill_in(known, std::optional(failure));
  merge_failure(*known, failure);
  if (last_error_ && last_error_->first == *down_) merge_failure(*known, last_error_->second);
}

}  // namespace varve::importer

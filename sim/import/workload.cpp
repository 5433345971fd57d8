#include "sim/import/workload.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "sim/import/conversation.h"

namespace varve::importer {
namespace {

constexpr size_t kMaxClients = 1000;  // of a scenario
constexpr int64_t kAssumedNewTokens = 2048;
constexpr int64_t kAssumedAnswerTokens = 64;
// Logs have no clock. Requests are spaced as on a slow machine, so that they keep their order.
constexpr Duration kTimeToLoad = 120s;
constexpr double kSlowPromptRate = 100;
constexpr double kSlowDecodeRate = 8;

Duration slow_duration(const Planned& planned) {
  return from_seconds(std::ceil((planned.prompt_tokens - planned.reused) / kSlowPromptRate +
                                planned.max_tokens / kSlowDecodeRate));
}

class Planner {
 public:
  Planner(Evidence& evidence, int64_t max_context)
      : evidence_(evidence), max_context_(max_context) {}

  Workload plan() && {
    for (const Entry& entry : evidence_.entries) {
      workload_.planned.push_back(place(entry.request.value_or(Request()), entry.failure));
    }
    for (const Conversation& conversation : conversations_) {
      workload_.clients.push_back(conversation.client());
    }
    add_concurrent_requests();
    if (too_long_ > 0) {
      evidence_.note(fmt::format("{} requests that exceed the context of {} tokens are left out",
                                 too_long_, max_context_));
    }
    if (unshared_ * 100 > reusable_) {
      evidence_.note(fmt::format("the scenario's turns cannot express {:.1f}% of the reuse",
                                 100.0 * unshared_ / reusable_));
    }
    return std::move(workload_);
  }

 private:
  // A report that tells of many users quotes the lines of a few.
  void add_concurrent_requests() {
    std::optional<Planned> anchor;
    for (size_t index = 0; index < evidence_.entries.size(); ++index) {
      if (workload_.planned[index]) anchor = workload_.planned[index];
      if (anchor && evidence_.entries[index].failure) break;
    }
    if (!anchor) return;
    const auto is_beside = [&](const std::optional<Planned>& other) {
      return other && std::chrono::abs(other->at - anchor->at) < 1s;
    };
    const int64_t missing =
        std::min<int64_t>(evidence_.setup.concurrent_requests.value_or(0) -
                              std::ranges::count_if(workload_.planned, is_beside),
                          kMaxClients - workload_.clients.size());
    if (missing <= 0) return;
    const int64_t tokens = std::min(kAssumedNewTokens, max_context_ / 2);
    workload_.clients.push_back(
        {.copies = missing,
         .turns = {{.tokens = tokens, .max_tokens = kAssumedAnswerTokens, .at = anchor->at}}});
    evidence_.note(fmt::format(
        "{} concurrent requests that no log shows are added, of {} tokens each", missing, tokens));
  }

  std::optional<Planned> place(const Request& request, const std::optional<Failure>& failure) {
    Planned planned = fill_gaps(request, failure);
    const bool is_rejected = request.outcome == Outcome::rejected;
    if (!is_rejected && planned.prompt_tokens + planned.max_tokens > max_context_) {
      if (planned.prompt_tokens >= max_context_) {
        ++too_long_;
        return std::nullopt;
      }
      planned.max_tokens = max_context_ - planned.prompt_tokens;
    }
    // Those that fail or hang after an exit are taken to have been waiting when it came.
    const bool was_waiting = follows_failure_ && !failure &&
                             request.outcome.value_or(Outcome::failed) == Outcome::failed;
    const bool overlaps = request.overlaps || was_waiting;
    follows_failure_ = (failure && failure->ends_engine()) || was_waiting;

    planned.client =
        request.client ? traced_client(*request.client, planned) : logged_client(planned, overlaps);
    planned.at =
        request.client ? from_seconds(request.at_s.value_or(0)) : next_time(planned, overlaps);
    if (failure) free_at_ += kTimeToLoad;

    sim::Turn turn{
        .max_tokens = planned.max_tokens, .pause = from_seconds(request.pause_s), .at = planned.at};
    const bool leaves = request.outcome == Outcome::cancelled && !(request.generated > 0);
    if (leaves) turn.cancel_after = from_seconds(std::clamp(request.seconds.value_or(1), 0.1, 1e6));
    Conversation& conversation = conversations_[planned.client];
    planned.turn = conversation.client().turns.size();
    const int64_t shared = conversation.add(turn, planned.prompt_tokens, planned.reused);
    if (leaves || is_rejected) conversation.forget_last();
    reusable_ += planned.reused;
    unshared_ += std::max<int64_t>(0, planned.reused - shared);
    workload_.longest = std::max(workload_.longest, slow_duration(planned));
    last_client_ = planned.client;
    return planned;
  }

  Planned fill_gaps(const Request& request, const std::optional<Failure>& failure) {
    Planned planned{.reused = request.reused.value_or(0)};
    if (const Count known =
            request.prompt_tokens ? request.prompt_tokens : request.about_prompt_tokens) {
      planned.prompt_tokens = *known;
    } else if (failure) {
      const int64_t so_far = conversations_.empty() ? 0 : conversations_[last_client_].length();
      planned.reused = failure->position.value_or(so_far);
      planned.prompt_tokens = planned.reused + kAssumedNewTokens;
      evidence_.note(
          fmt::format("the prompt of the request that died is not known; assumed: {} tokens "
                      "reused and {} new",
                      planned.reused, kAssumedNewTokens));
      planned.prompt_tokens =
          std::min(planned.prompt_tokens, max_context_ - 2 * kAssumedAnswerTokens);
    } else {
      planned.prompt_tokens = std::min(kAssumedNewTokens, max_context_ / 2);
      evidence_.note(fmt::format("prompts of unknown length are assumed to have {} tokens",
                                 planned.prompt_tokens));
    }
    planned.prompt_tokens = std::max<int64_t>(planned.prompt_tokens, 1);
    planned.reused = std::min(planned.reused, planned.prompt_tokens - 1);

    const Count generated = request.generated ? request.generated : request.about_generated;
    const bool has_ended = generated && request.outcome && request.outcome != Outcome::failed;
    planned.max_tokens =
        std::max<int64_t>(1, generated.value_or(0) + (has_ended ? 0 : kAssumedAnswerTokens));
    if (!has_ended && request.outcome != Outcome::rejected) {
      evidence_.note(
          fmt::format("answers whose end is not known are assumed to go on for {} tokens",
                      kAssumedAnswerTokens));
    }
    return planned;
  }

  size_t traced_client(size_t key, const Planned& planned) {
    const auto known = traced_.find(key);
    return known != traced_.end() ? known->second : traced_[key] = new_client(planned.reused);
  }

  size_t logged_client(const Planned& planned, bool overlaps) {
    for (size_t index = conversations_.size(); index-- > 0;) {
      if (overlaps && index == last_client_) continue;
      if (conversations_[index].is_continued_by(planned.reused)) return index;
    }
    if (evidence_.setup.is_one_session && !overlaps && planned.reused == 0 &&
        !conversations_.empty() && conversations_[last_client_].client().system_tokens == 0) {
      return last_client_;
    }
    const size_t client = new_client(planned.reused);
    if (planned.reused > 0 && cached_.insert(planned.reused).second) {
      evidence_.note(
          "some requests reuse tokens that no logged request has; a turn is added to put them "
          "in the cache");
      const Planned warm_up{.prompt_tokens = planned.reused, .max_tokens = 1};
      conversations_[client].add({.max_tokens = 1, .at = next_time(warm_up, false)}, 0, 0);
      conversations_[client].forget_last();
    }
    return client;
  }

  // What a new conversation shares with others becomes its system prompt.
  size_t new_client(int64_t reused) {
    if (conversations_.size() < kMaxClients) {
      conversations_.emplace_back(reused);
      return conversations_.size() - 1;
    }
    evidence_.note(
        fmt::format("there are more than {} conversations, so some share a client", kMaxClients));
    return shared_clients_++ % kMaxClients;
  }

  Duration next_time(const Planned& planned, bool overlaps) {
    last_at_ = overlaps ? last_at_ + 10ms : free_at_;
    free_at_ = std::min<Duration>(std::max(free_at_, last_at_) + slow_duration(planned), 1000h);
    return last_at_;
  }

  Evidence& evidence_;
  int64_t max_context_;
  Workload workload_;
  std::vector<Conversation> conversations_;
  std::map<size_t, size_t> traced_;
  std::set<int64_t> cached_;  // the lengths of system prompts that have been sent
  size_t last_client_ = 0;
  size_t shared_clients_ = 0;
  Duration last_at_ = kTimeToLoad;
  Duration free_at_ = kTimeToLoad;
  bool follows_failure_ = false;
  int64_t too_long_ = 0;
  int64_t reusable_ = 0;
  int64_t unshared_ = 0;
};

}  // namespace

Workload plan_workload(Evidence& evidence, int64_t max_context) {
  return Planner(evidence, max_context).plan();
}

}  // namespace varve::importer

#include "server/supervisor/request_handle.h"

#include <algorithm>

#include "server/supervisor/supervisor.h"

namespace varve::supervisor {

RequestHandle::RequestHandle(Supervisor& supervisor, Runtime& runtime, wire::Submit request,
                             const RequestHandle* sibling)
    : supervisor_(supervisor),
      monitor_(sibling != nullptr ? sibling->monitor_ : runtime.make_monitor()),
      request_(std::move(request)),
      figures_{.id = request_.id,
               .prompt_tokens = request_.prompt_tokens,
               .max_tokens = request_.max_tokens,
               .arrived = runtime.now()} {}

RequestHandle::~RequestHandle() {
  if (!ending()) supervisor_.abandon(request_.id);
}

void RequestHandle::abort(const Error& error) {
  if (ending() || !aborted_.ok()) return;
  aborted_ = error;
  supervisor_.abandon(request_.id, error);
}

void RequestHandle::complete_early() {
  if (ending()) return;
  figures_.finish = wire::Finish::length;
  supervisor_.handle(event::Left{.id = request_.id, .has_answer = true});
}

bool RequestHandle::wait_until(Wait wait, const std::function<bool()>& is_ready) const {
  MonitorLock lock(*monitor_);
  return lock.wait_until(wait, is_ready);
}

wire::Submit RequestHandle::submission(bool safe_mode) const {
  wire::Submit submit = request_;
  for (const wire::Token& token : tokens_) {
    if (token.ends_reasoning) submit.reasoning.tokens = token.position - submit.prompt_tokens;
    submit.tokens.push_back(token.token);
  }
  submit.safe_mode = safe_mode;
  return submit;
}

// The figures describe the reading that led to the first token, not those after a restart.
void RequestHandle::note(const wire::Started& started, Instant now) {
  if (figures_.first_token) return;
  figures_.started = figures_.latest = now;
  figures_.tokens_read = figures_.reused_tokens = started.reused_tokens;
}

void RequestHandle::note(const wire::PromptProgress& progress, Instant now) {
  if (figures_.first_token) return;
  figures_.tokens_read = progress.tokens_read;
  figures_.latest = now;
}

void RequestHandle::deliver(wire::Token token, Instant now) {
  // The state machine has checked the position, and it is this token that it decided on.
  VARVE_CHECK(!figures_.ending && token.id == figures_.id);
  VARVE_CHECK(token.position == figures_.prompt_tokens + figures_.generated);
  if (!figures_.first_token) figures_.first_token = now;
  figures_.latest = now;
  figures_.tokens_read = figures_.prompt_tokens;
  figures_.finish = token.finish;
  ++figures_.generated;
  figures_.drafts_tried += token.drafts_tried;
  figures_.drafts_accepted += token.drafts_accepted;
  MonitorLock lock(*monitor_);
  tokens_.push_back(std::move(token));
  monitor_->notify_all();
}

void RequestHandle::end(const Ending& ending, Instant now) {
  VARVE_CHECK(!figures_.ending);
  figures_.ended = now;
  request_.grammar = {};  // it may be large, and a request may keep many handles that have ended
  MonitorLock lock(*monitor_);
  // Its last token may have been lost, and the ending decided with it.
  const bool is_incomplete = !aborted_.ok() && ending.outcome == Outcome::completed;
  figures_.ending = is_incomplete ? Ending{Outcome::failed, aborted_.error()} : ending;
  monitor_->notify_all();
}

}  // namespace varve::supervisor

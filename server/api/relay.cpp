#include "server/api/relay.h"

#include <algorithm>

#include "engine/runtime/exceptions.h"

namespace varve::api {
namespace {

constexpr Duration kLookForDisconnectEvery = 250ms;
// Spelling out more tokens than these at once would keep other connections waiting.
constexpr size_t kTokensInATurn = 32;

}  // namespace

Relay::Relay(Service& service, http::Exchange& exchange, Dialect& dialect,
             const PreparedRequest& prepared, std::vector<supervisor::SharedPixels> pixels)
    : service_(service),
      runtime_(service.runtime),
      exchange_(exchange),
      dialect_(dialect),
      prepared_(prepared),
      request_(prepared.request),
      submissions_(service, prepared),
      pixels_(std::move(pixels)),
      answer_id_(fmt::format("{:016x}", runtime_.random_u64())) {
  start_next();
}

void Relay::start_next() {
  const size_t index = choices_.size();
  const size_t prompt = index / request_.choices;
  auto job = service_.supervisor.submit(submissions_[index], pixels_,
                                        choices_.empty() ? nullptr : &first_job());
  Answer answer{.id = answer_id_,
                .index = index,
                .shares_prompt = index % request_.choices != 0,
                .figures = job->figures(),
                .prompt_was_cut = prepared_.prompt_was_cut};
  if (request_.prompt_copy != PromptCopy::none) answer.prompt = prepared_.prompt_copies[prompt];
  choices_.push_back(
      {std::move(job),
       AnswerBuilder(service_, request_, prepared_.prompts[prompt].syntax, std::move(answer))});
}

// No more at once than the engine runs, so that other requests get their turn in its queue.
bool Relay::may_start_next() const {
  const size_t next = choices_.size();
  if (next == submissions_.size()) return false;
  const auto unended =
      std::ranges::count_if(choices_, [](const Choice& choice) { return !choice.job->ending(); });
  if (unended == 0) return true;
  const size_t first_of_prompt = next - next % request_.choices;
  return unended < service_.options.engine.parallel &&
         std::ssize(service_.supervisor.jobs()) < service_.options.server.max_requests &&
         (first_of_prompt == next || !choices_[first_of_prompt].job->tokens().empty());
}

Status Relay::run() {
  Status relayed;
  const Status thrown = catch_exceptions([&] { relayed = relay(); });
  if (thrown.ok()) return relayed;
  for (Choice& choice : choices_) choice.job->abort(thrown.error());
  // A response that has begun, and is not an open stream, can only be cut off.
  if (stream_is_open_) {
    const Answer& answer = choices_.front().builder.answer();
    return end_stream(dialect_.fail(answer, server_failure(thrown.error())));
  }
  exchange_.fail(thrown.error());
  return {};
}

Status Relay::relay() {
  if (request_.stream) {
    VARVE_TRY(exchange_.begin_stream());
    VARVE_TRY(send(dialect_.open(choices_.front().builder.answer())));
    stream_is_open_ = true;
  }
  const auto has_news = [](const Choice& choice) {
    return !choice.is_closed && (choice.has_unread_tokens() || choice.job->ending());
  };
  while (closed_ < submissions_.size()) {
    while (may_start_next()) {
      start_next();
      if (request_.stream) VARVE_TRY(send(dialect_.open(choices_.back().builder.answer())));
    }
    first_job().wait_until(runtime_.within(kLookForDisconnectEvery, "the next token"),
                           [&] { return std::ranges::any_of(choices_, has_news); });
    if (exchange_.client_gone()) return Error{ErrorCode::closed, "the client has gone"};
    for (Choice& choice : choices_) {
      if (choice.is_closed) continue;
      VARVE_TRY(pass_on_tokens(choice));
      if (!choice.job->ending() || choice.has_unread_tokens()) continue;
      if (choice.job->ending()->outcome != supervisor::Outcome::completed) return fail(choice);
      VARVE_TRY(close(choice));
    }
  }
  return {};
}

Status Relay::pass_on_tokens(Choice& choice) {
  const Answer& answer = choice.builder.answer();
  const Duration since_first_token =
      runtime_.now() - choice.job->figures().first_token.value_or(runtime_.now());
  std::string events;
  for (const size_t end = choice.seen + kTokensInATurn;
       choice.seen < end && choice.has_unread_tokens(); ++choice.seen) {
    if (request_.max_tokens == 0) continue;
    choice.builder.feed(choice.job->tokens()[choice.seen], since_first_token,
                        [&](const AnswerEvent& event) {
                          if (request_.stream) events += dialect_.event(answer, event);
                        });
  }
  if (choice.builder.was_cut()) choice.job->complete_early();
  if (request_.stream && events.empty() && runtime_.now() - last_sent_ >= kKeepAliveEvery) {
    events = dialect_.keep_alive(answer);
  }
  return send(events);
}

const Answer& Relay::finish(Choice& choice) {
  supervisor::JobFigures figures = choice.job->figures();
  if (request_.max_tokens == 0 || choice.builder.was_cut()) {
    figures.generated = static_cast<int32_t>(choice.builder.answer().tokens.size());
    figures.finish = wire::Finish::length;
  }
  return choice.builder.finish(figures);
}

Status Relay::close(Choice& choice) {
  const Answer& answer = finish(choice);
  runtime_.log(LogLevel::info, fmt::format("request {}: finish reason {}", answer.figures.id,
                                           finish_reason(answer.stop_reason)));
  choice.is_closed = true;
  if (++closed_ < submissions_.size()) return send(request_.stream ? dialect_.close(answer) : "");

  std::vector<const Answer*> answers;
  answers.reserve(choices_.size());
  for (const Choice& each : choices_) answers.push_back(&each.builder.answer());
  if (!request_.stream) {
    exchange_.respond({.body = spell([&] { return dialect_.whole(answers); })});
    return {};
  }
  return end_stream(spell([&] {
    const std::string closing = dialect_.close(answer);
    return closing + dialect_.end(answers);
  }));
}

Status Relay::fail(Choice& choice) {
  const ApiError error = to_api_error(*choice.job->ending());
  if (request_.stream) {
    return end_stream(spell([&] { return dialect_.fail(finish(choice), error); }));
  }
  exchange_.respond(error_response(error));
  return {};
}

std::string Relay::spell(const std::function<std::string()>& speller) {
  constexpr size_t kPromptBytesInATurn = 64 << 10;
  size_t tokens = 0;
  size_t prompt_bytes = 0;
  for (const Choice& choice : choices_) {
    tokens += choice.seen;
    prompt_bytes += choice.builder.answer().prompt.size();
  }
  if (tokens <= kTokensInATurn && prompt_bytes <= kPromptBytesInATurn) return speller();
  std::string text;
  runtime_.offload("writing out an answer", [&] { text = speller(); });
  return text;
}

Status Relay::end_stream(std::string_view last_events) {
  stream_is_open_ = false;
  VARVE_TRY(send(last_events));
  exchange_.end_stream();
  return {};
}

Status Relay::send(std::string_view events) {
  if (events.empty()) return {};
  last_sent_ = runtime_.now();
  return exchange_.write(events);
}

}  // namespace varve::api

#include "server/api/generation.h"

#include <algorithm>

#include "engine/runtime/exceptions.h"
#include "server/api/access.h"
#include "server/api/answer_builder.h"
#include "server/api/constraints.h"
#include "server/api/departure_watch.h"
#include "server/api/pictures.h"

namespace varve::api {
namespace {

using supervisor::Job;
using supervisor::Outcome;

constexpr Duration kLookForDisconnectEvery = 250ms;
// Spelling out more tokens than these at once would keep other connections waiting.
constexpr size_t kTokensInATurn = 32;
constexpr int64_t kMostAnswerRoom = 4096;
// Below this, a client is after the first few tokens and not after a whole answer.
constexpr int64_t kLeastTokensToDivide = 256;
constexpr float kBanningBias = -1e6F;

// Text of this size does not fit the context, and tokenizing it would keep other requests waiting.
Status check_text_size(const chat::Conversation& conversation, int64_t context) {
  constexpr int64_t kAlwaysCounted = 1 << 20;
  constexpr int64_t kMostBytesPerToken = 16;
  constexpr int64_t kUsualBytesPerToken = 4;
  const auto bytes = static_cast<int64_t>(chat::count_bytes(conversation));
  if (bytes <= std::max(kAlwaysCounted, context * kMostBytesPerToken)) return {};
  Error error = prompt_too_long(bytes / kUsualBytesPerToken, context);
  error.message += fmt::format(" (estimated from {} bytes of text)", bytes);
  return error;
}

Result<PreparedRequest> read_and_render(const Service& service, PromptCaches& caches,
                                        const http::Request& request, Dialect& dialect,
                                        const DamagedPictures& damaged, int64_t unix_time_s,
                                        const std::atomic<bool>& gone) {
  if (gone) return Error{ErrorCode::closed, "the client has gone"};
  const chat::ChatModel& model = service.model;
  PreparedRequest prepared;
  VARVE_TRY(read_json(request.body, [&](const Field& root) {
    prepared.request = dialect.read(root);
    prepared.owner = owner_of(service.options.server, request, root["cache_salt"].text());
  }));
  const size_t vocabulary = model.tokenizer().vocabulary().bytes.size();
  for (const wire::LogitBias& bias : prepared.request.sampling.logit_bias) {
    if (static_cast<size_t>(bias.token) < vocabulary) continue;
    return make_error(ErrorCode::invalid_input,
                      "'logit_bias' names token {}, but the vocabulary has {} tokens", bias.token,
                      vocabulary);
  }
  chat::Conversation& conversation = prepared.request.conversation;
  service.defaults.fill_in(conversation);
  conversation.unix_time_s = unix_time_s;
  VARVE_TRY(check_text_size(conversation, service.options.engine.max_context));
  order_tool_results(conversation.messages);
  VARVE_ASSIGN(prepared.pictures,
               measure_pictures(conversation.messages, service.picture_scale, damaged));
  VARVE_ASSIGN(
      prepared.prompt,
      model.render(conversation,
                   prepared.request.reuses_cache ? caches.of(prepared.owner) : chat::PromptCache(),
                   &gone));
  VARVE_ASSIGN(prepared.grammar, answer_grammar(prepared.request, prepared.prompt.syntax, &gone));
  return prepared;
}

int32_t reasoning_budget(const ServerOptions& options, const GenerationRequest& request,
                         int64_t max_tokens) {
  const int64_t usual =
      options.reasoning_budget_tokens > 0 ? options.reasoning_budget_tokens : max_tokens;
  if (options.answer_room && max_tokens >= kLeastTokensToDivide) {
    max_tokens -= std::min(max_tokens / 4, kMostAnswerRoom);
  }
  return static_cast<int32_t>(std::min(request.reasoning_budget.value_or(usual), max_tokens));
}

std::vector<wire::Picture> place_pictures(const PreparedRequest& prepared) {
  VARVE_CHECK(prepared.pictures.files.size() == prepared.prompt.pictures.size());
  std::vector<wire::Picture> placed;
  placed.reserve(prepared.pictures.files.size());
  for (const pictures::File& file : prepared.pictures.files) {
    placed.push_back({prepared.prompt.pictures[placed.size()], file.tokens.height,
                      file.tokens.width, file.hash_low, file.hash_high});
  }
  return placed;
}

// As llama.cpp does it. A grammar that allows nothing else can still end the answer.
void ban_tokens(const std::vector<wire::TokenId>& tokens, std::vector<wire::LogitBias>& biases) {
  std::erase_if(biases, [&](const wire::LogitBias& bias) {
    return std::ranges::count(tokens, bias.token) > 0;
  });
  for (const wire::TokenId token : tokens) biases.push_back({token, kBanningBias});
}

wire::Submit make_submission(Service& service, const PreparedRequest& prepared) {
  const GenerationRequest& request = prepared.request;
  const chat::Prompt& prompt = prepared.prompt;
  const ServerOptions& options = service.options.server;
  const int64_t room = service.options.engine.max_context - std::ssize(prompt.tokens);
  // Reading a prompt always yields one token.
  const int64_t max_tokens = std::clamp<int64_t>(request.max_tokens.value_or(room), 1, room);
  wire::Sampling defaults = service.defaults.sampling.over(
      service.model.default_sampling(request.conversation, prompt.syntax));
  defaults.seed = service.runtime.random_u64();
  wire::Sampling sampling = request.sampling.over(std::move(defaults));
  if (request.ignores_end) ban_tokens(service.model.stop_tokens(), sampling.logit_bias);
  return {.tokens = prompt.tokens,
          .max_tokens = static_cast<int32_t>(max_tokens),
          .sampling = std::move(sampling),
          .stop_tokens = service.model.stop_tokens(),
          .stop_strings = request.stop_strings,
          .boundaries = prompt.boundaries,
          .alternatives = request.logprobs.value_or(0),
          .pictures = place_pictures(prepared),
          .grammar = prepared.grammar,
          .reasoning = service.model.reasoning_limit(
              prompt.syntax, reasoning_budget(options, request, max_tokens)),
          .may_call = request.conversation.may_call_tools && !request.conversation.tools.empty(),
          .repeat_stop_tokens =
              request.ignores_end ? 0 : static_cast<int32_t>(options.repeat_stop_tokens),
          .owner = prepared.owner,
          .cache_nonce = request.reuses_cache ? 0 : service.runtime.random_u64() | 1};
}

// Carries a job's tokens to its client. Destroying it early cancels the job.
class Relay {
 public:
  Relay(Service& service, http::Exchange& exchange, Dialect& dialect,
        const PreparedRequest& prepared, std::unique_ptr<Job> job)
      : runtime_(service.runtime),
        exchange_(exchange),
        dialect_(dialect),
        job_(std::move(job)),
        builder_(service, prepared.request, prepared.prompt.syntax, job_->figures()),
        stream_(prepared.request.stream),
        wants_answer_(prepared.request.max_tokens != 0) {}

  Status run() {
    Status relayed;
    const Status thrown = catch_exceptions([&] { relayed = relay(); });
    if (thrown.ok()) return relayed;
    job_->abort(thrown.error());
    // A response that has begun, and is not an open stream, can only be cut off.
    if (stream_is_open_)
      return end_stream(dialect_.fail(builder_.answer(), server_failure(thrown.error())));
    exchange_.fail(thrown.error());
    return {};
  }

  const chat::OutputParser& parser() const { return builder_.parser(); }

 private:
  Status relay() {
    if (stream_) {
      VARVE_TRY(exchange_.begin_stream());
      VARVE_TRY(send(dialect_.open(builder_.answer())));
      stream_is_open_ = true;
    }
    while (!job_->ending() || seen_ < job_->tokens().size()) {
      job_->wait_for_news(seen_, runtime_.within(kLookForDisconnectEvery, "the next token"));
      if (exchange_.client_gone()) return Error{ErrorCode::closed, "the client has gone"};
      VARVE_TRY(pass_on_tokens());
    }
    return conclude();
  }

  Status pass_on_tokens() {
    std::string events;
    for (const size_t end = std::min(job_->tokens().size(), seen_ + kTokensInATurn); seen_ < end;
         ++seen_) {
      if (!wants_answer_) continue;
      builder_.feed(job_->tokens()[seen_], [&](const AnswerEvent& event) {
        if (stream_) events += dialect_.event(builder_.answer(), event);
      });
    }
    if (stream_ && events.empty() && runtime_.now() - last_sent_ >= kKeepAliveEvery) {
      events = dialect_.keep_alive(builder_.answer());
    }
    return events.empty() ? Status() : send(events);
  }

  Status conclude() {
    supervisor::JobFigures figures = job_->figures();
    if (!wants_answer_) {
      figures.generated = 0;
      figures.finish = wire::Finish::length;
    }
    const Answer& answer = builder_.finish(figures);
    const bool completed = job_->ending()->outcome == Outcome::completed;
    if (completed) {
      runtime_.log(LogLevel::info, fmt::format("request {}: finish reason {}", figures.id,
                                               finish_reason(answer.stop_reason)));
    }
    if (!stream_ && !completed) {
      exchange_.respond(error_response(to_api_error(*job_->ending())));
      return {};
    }
    std::string text;
    const auto spell = [&] {
      text = !completed ? dialect_.fail(answer, to_api_error(*job_->ending()))
             : stream_  ? dialect_.close(answer)
                        : dialect_.whole(answer);
    };
    if (seen_ > kTokensInATurn) {
      runtime_.offload("writing out an answer", spell);
    } else {
      spell();
    }
    if (stream_) return end_stream(text);
    exchange_.respond({.body = std::move(text)});
    return {};
  }

  Status end_stream(std::string_view last_events) {
    stream_is_open_ = false;
    VARVE_TRY(send(last_events));
    exchange_.end_stream();
    return {};
  }

  Status send(std::string_view events) {
    last_sent_ = runtime_.now();
    return exchange_.write(events);
  }

  Runtime& runtime_;
  http::Exchange& exchange_;
  Dialect& dialect_;
  std::unique_ptr<Job> job_;
  AnswerBuilder builder_;
  bool stream_;
  bool wants_answer_;
  bool stream_is_open_ = false;
  size_t seen_ = 0;
  Instant last_sent_;
};

void refuse(Service& service, http::Exchange& exchange, const Error& cause) {
  if (cause.code == ErrorCode::closed) {
    service.runtime.log(LogLevel::info, "a client left while its request was being read");
    return;
  }
  const ApiError error = cause.code == ErrorCode::overloaded
                             ? ApiError{503, "overloaded", cause.message, 5}
                             : bad_request(cause);
  service.runtime.log(LogLevel::warning,
                      fmt::format("refused {}: {}", exchange.request().path, error.message));
  exchange.respond(error_response(error));
}

// Prepares the request, and decodes its pictures.
Result<std::vector<supervisor::SharedPixels>> prepare_to_submit(Service& service,
                                                                http::Exchange& exchange,
                                                                Dialect& dialect,
                                                                PreparedRequest& prepared) {
  // Damage may show only in decoding. A second round writes notes in place of those pictures.
  for (DamagedPictures damaged;; prepared = {}) {
    VARVE_ASSIGN(prepared, prepare(service, exchange, dialect, damaged));
    const int64_t context = service.options.engine.max_context;
    if (const int64_t tokens = std::ssize(prepared.prompt.tokens); tokens >= context) {
      return prompt_too_long(tokens, context);
    }
    const size_t known = damaged.size();
    auto pixels = load_pixels(service, exchange, prepared.owner, prepared.pictures, damaged);
    if (!pixels.ok() || damaged.size() == known) return pixels;
  }
}

}  // namespace

Result<PreparedRequest> prepare(Service& service, http::Exchange& exchange, Dialect& dialect,
                                const DamagedPictures& damaged) {
  std::optional<Result<PreparedRequest>> prepared;
  PromptCaches caches = service.prompts;  // other requests change the original
  const int64_t unix_time_s = service.runtime.unix_time_ms() / 1000;
  const DepartureWatch watch(service.runtime, exchange);
  service.runtime.offload("tokenizing a prompt", [&] {
    prepared.emplace(read_and_render(service, caches, exchange.request(), dialect, damaged,
                                     unix_time_s, watch.gone()));
  });
  return *std::move(prepared);
}

void serve_generation(Service& service, http::Exchange& exchange, Dialect& dialect) {
  PreparedRequest prepared;
  auto pixels = prepare_to_submit(service, exchange, dialect, prepared);
  if (!pixels.ok()) {
    refuse(service, exchange, pixels.error());
    return;
  }
  std::unique_ptr<Job> job =
      service.supervisor.submit(make_submission(service, prepared), *std::move(pixels));
  prepared.pictures = {};
  const wire::RequestId id = job->figures().id;
  exchange.add_header({"X-Request-Id", std::to_string(id)});
  if (job->ending()) {
    exchange.respond(error_response(to_api_error(*job->ending())));
    return;
  }
  Relay relay(service, exchange, dialect, prepared, std::move(job));
  const Status relayed = relay.run();
  service.prompts.of(prepared.owner)
      .remember(service.model.transcript(prepared.prompt, relay.parser()));
  if (relayed.is(ErrorCode::timed_out)) {
    service.runtime.log(LogLevel::warning,
                        fmt::format("request {}: {}", id, relayed.error().message));
  }
}

}  // namespace varve::api

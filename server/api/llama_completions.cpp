// llama.cpp's own form of an answer.

#include "server/api/chat_completions.h"
#include "server/api/common_fields.h"
#include "server/api/completions.h"
#include "server/api/json.h"
#include "server/api/raw_request.h"

namespace varve::api {
namespace {

constexpr size_t kMostResponseFields = 64;

std::string_view stop_type(StopReason reason) {
  if (reason == StopReason::length) return "limit";
  return reason == StopReason::stop_string ? "word" : "eos";
}

// A path, such as timings/prompt_n, is the key of its value. One that leads nowhere is left out.
Json select_fields(const Json& all, const std::vector<std::string>& paths) {
  Json selected = Json::object();
  for (const std::string& path : paths) {
    const size_t slash = path.find('/');
    const auto outer = all.find(path.substr(0, slash));
    if (outer == all.end()) continue;
    if (slash == std::string::npos) {
      selected[path] = *outer;
    } else if (const auto inner = outer->find(path.substr(slash + 1)); inner != outer->end()) {
      selected[path] = *inner;
    }
  }
  return selected;
}

class LlamaCompletions final : public Dialect {
 public:
  using Reader = GenerationRequest (*)(const Field&);

  explicit LlamaCompletions(Reader reader) : reader_(reader) {}

  GenerationRequest read(const Field& body) override {
    GenerationRequest request = reader_(body);
    refuse_fields(body, std::to_array<RefusedField>({{"echo", "false"}}));
    request.prompt_copy = PromptCopy::as_read;
    returns_tokens_ = request.stream || body["return_tokens"].boolean().value_or(false);
    for (const Field& path : body["response_fields"].items()) fields_.push_back(path.text());
    if (fields_.size() > kMostResponseFields) {
      body["response_fields"].reject(fmt::format("has more than {} names", kMostResponseFields));
    }
    return request;
  }

  bool takes_token_ids() const override { return true; }

  std::string whole(Answers answers) override {
    Json all = Json::array();
    for (const Answer* answer : answers) all.push_back(last(*answer, answer->text));
    return to_text(all.size() == 1 ? all.front() : all);
  }

  std::string open(const Answer& /*answer*/) override { return ""; }

  std::string event(const Answer& answer, const AnswerEvent& event) override {
    const auto* text = std::get_if<chat::TextDelta>(&event);
    return text == nullptr ? "" : json_event(part(answer, text->text));
  }

  std::string keep_alive(const Answer& answer) override { return json_event(part(answer, "")); }
  std::string close(const Answer& answer) override { return json_event(last(answer, "")); }

  std::string fail(const Answer& /*answer*/, const ApiError& error) override {
    return http::server_sent_event(error_json(error));
  }

 private:
  struct Sent {
    size_t tokens = 0;
    size_t scores = 0;
  };

  // With the tokens and the scores that have not been sent yet.
  Json part(const Answer& answer, std::string_view text) {
    const Sent sent =
        std::exchange(sent_.at(answer.index), {answer.tokens.size(), answer.scores.size()});
    const auto tokens = std::span(answer.tokens).subspan(sent.tokens);
    Json json = {{"index", answer.index},
                 {"content", text},
                 {"tokens", returns_tokens_ ? Json(tokens) : Json::array()},
                 {"stop", false},
                 {"tokens_predicted", answer.tokens.size()},
                 {"tokens_evaluated", answer.figures.prompt_tokens}};
    if (sent.scores < answer.scores.size()) {
      json["completion_probabilities"] =
          scores_json(std::span(answer.scores).subspan(sent.scores), TokenIds::shown);
    }
    return json;
  }

  Json last(const Answer& answer, std::string_view text) {
    const supervisor::JobFigures& figures = answer.figures;
    Json json = part(answer, text);
    json.update(
        {{"stop", true},
         {"model", answer.model},
         {"generation_settings", {{"n_ctx", answer.context}, {"n_predict", figures.max_tokens}}},
         {"prompt", answer.prompt},
         {"has_new_line", answer.text.find('\n') != std::string::npos},
         {"truncated", answer.prompt_was_cut},
         {"stop_type", stop_type(answer.stop_reason)},
         {"stopping_word", answer.stop_string},
         {"tokens_cached", figures.prompt_tokens + std::max(figures.generated - 1, 0)},
         {"timings", timings_json(figures)}});
    return fields_.empty() ? json : select_fields(json, fields_);
  }

  Reader reader_;
  bool returns_tokens_ = false;
  std::vector<std::string> fields_;
  std::array<Sent, kMaxChoices> sent_;
};

}  // namespace

std::unique_ptr<Dialect> llama_completion_dialect() {
  return std::make_unique<LlamaCompletions>(read_completion_request);
}

std::unique_ptr<Dialect> llama_infill_dialect() {
  return std::make_unique<LlamaCompletions>(read_infill_request);
}

}  // namespace varve::api

#include "server/api/completions.h"

#include <algorithm>

#include "engine/protocol/text.h"
#include "server/api/chat_completions.h"
#include "server/api/json.h"
#include "server/api/raw_request.h"

namespace varve::api {
namespace {

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

class Completions final : public Dialect {
 public:
  GenerationRequest read(const Field& body) override {
    include_usage_ = body["stream_options"]["include_usage"].boolean().value_or(false);
    GenerationRequest request = read_completion_request(body);
    is_scored_ = request.logprobs.has_value();
    if (body["echo"].boolean() == true) {
      request.prompt_copy = PromptCopy::as_sent;
      if (is_scored_) body["echo"].reject("cannot go with 'logprobs': a prompt is not scored");
    }
    return request;
  }

  bool takes_token_ids() const override { return true; }

  std::string whole(Answers answers) override {
    Json json = envelope(*answers.front());
    for (const Answer* answer : answers) {
      json["choices"].push_back(choice(*answer, std::string(answer->prompt) + answer->text));
      json["choices"].back()["finish_reason"] = finish_reason(answer->stop_reason);
    }
    json["usage"] = usage_json(answers);
    json["timings"] = timings_json(answers.front()->figures);
    return to_text(json);
  }

  std::string open(const Answer& answer) override {
    return answer.prompt.empty() ? "" : json_event(chunk(answer, answer.prompt));
  }

  // A score goes with the next chunk.
  std::string event(const Answer& answer, const AnswerEvent& event) override {
    const auto* text = std::get_if<chat::TextDelta>(&event);
    return text == nullptr ? "" : json_event(chunk(answer, text->text));
  }

  std::string keep_alive(const Answer& answer) override { return json_event(chunk(answer, "")); }

  std::string close(const Answer& answer) override {
    return last_chunk(chunk(answer, ""), answer, include_usage_);
  }

  std::string end(Answers answers) override {
    return end_of_chunks(envelope(*answers.front()), answers, include_usage_);
  }

  std::string fail(const Answer& /*answer*/, const ApiError& error) override {
    return http::server_sent_event(error_json(error));
  }

 private:
  struct Sent {
    size_t scores = 0;
    int64_t characters = 0;
  };

  static Json envelope(const Answer& answer) {
    return {{"id", "cmpl-" + answer.id},
            {"object", "text_completion"},
            {"created", answer.created_unix_s},
            {"model", answer.model},
            {"choices", Json::array()}};
  }

  // Of the tokens that have not been sent yet.
  Json logprobs(const Answer& answer) {
    Json tokens = Json::array();
    Json chosen = Json::array();
    Json likeliest = verbatim("[]");
    Json offsets = Json::array();
    for (Sent& sent = sent_.at(answer.index); sent.scores < answer.scores.size(); ++sent.scores) {
      const ScoredToken& scored = answer.scores[sent.scores];
      tokens.push_back(scored.chosen.bytes);
      chosen.push_back(scored.chosen.logprob);
      offsets.push_back(sent.characters);
      sent.characters += count_characters(scored.chosen.bytes);
      Json by_text = Json::object();
      for (const TokenScore& other : scored.alternatives) {
        by_text.emplace(repair_utf8(other.bytes), other.logprob);
      }
      by_text.emplace(repair_utf8(scored.chosen.bytes), scored.chosen.logprob);
      append_item(likeliest, by_text);
    }
    return {{"tokens", std::move(tokens)},
            {"token_logprobs", std::move(chosen)},
            {"top_logprobs", std::move(likeliest)},
            {"text_offset", std::move(offsets)}};
  }

  Json choice(const Answer& answer, std::string_view text) {
    return {{"index", answer.index},
            {"text", text},
            {"logprobs", is_scored_ ? logprobs(answer) : Json()},
            {"finish_reason", nullptr}};
  }

  Json chunk(const Answer& answer, std::string_view text) {
    Json json = envelope(answer);
    json["choices"].push_back(choice(answer, text));
    return json;
  }

  bool include_usage_ = false;
  bool is_scored_ = false;
  std::array<Sent, kMaxChoices> sent_;
};

}  // namespace

std::unique_ptr<Dialect> completions_dialect() { return std::make_unique<Completions>(); }

}  // namespace varve::api

#include "server/api/chat_completions.h"

#include <fmt/ranges.h>

#include <span>

#include "engine/protocol/text.h"
#include "server/api/custom_tools.h"
#include "server/api/json.h"
#include "server/chat/json_text.h"

namespace varve::api {
namespace {

// There may be millions of them.
void write_score(const TokenScore& score, TokenIds ids, std::string& out) {
  fmt::format_to(std::back_inserter(out), R"({{"token":{},"logprob":{},"bytes":[{}])",
                 quote_json(repair_utf8(score.bytes)), to_text(score.logprob),
                 fmt::join(std::vector<uint8_t>(score.bytes.begin(), score.bytes.end()), ","));
  if (ids == TokenIds::shown) out += fmt::format(R"(,"id":{})", score.token);
}

Json logprobs_json(std::span<const ScoredToken> scores) {
  if (scores.empty()) return nullptr;
  return {{"content", scores_json(scores)}};
}

Json envelope(const Answer& answer, std::string_view object) {
  return {{"id", "chatcmpl-" + answer.id},
          {"object", object},
          {"created", answer.created_unix_s},
          {"model", answer.model},
          {"choices", Json::array()}};
}

class ChatCompletions final : public Dialect {
 public:
  GenerationRequest read(const Field& body) override {
    include_usage_ = body["stream_options"]["include_usage"].boolean().value_or(false);
    GenerationRequest request = read_chat_completions_request(body);
    custom_tools_ = request.custom_tools;
    return request;
  }

  std::string whole(Answers answers) override {
    Json json = envelope(*answers.front(), "chat.completion");
    for (const Answer* answer : answers) {
      json["choices"].push_back({{"index", answer->index},
                                 {"message", message_json(*answer)},
                                 {"logprobs", logprobs_json(answer->scores)},
                                 {"finish_reason", finish_reason(answer->stop_reason)}});
    }
    json["usage"] = usage_json(answers);
    json["timings"] = timings_json(answers.front()->figures);
    return to_text(json);
  }

  std::string open(const Answer& answer) override {
    return json_event(chunk(answer, {{"role", "assistant"}, {"content", ""}}));
  }

  std::string event(const Answer& answer, const AnswerEvent& event) override {
    if (const auto* reasoning = std::get_if<chat::ReasoningDelta>(&event)) {
      return json_event(chunk(answer, {{"reasoning_content", reasoning->text}}));
    }
    if (const auto* text = std::get_if<chat::TextDelta>(&event)) {
      return json_event(chunk(answer, {{"content", text->text}}));
    }
    if (const auto* call = std::get_if<chat::ToolCall>(&event)) {
      Json entry = tool_call_json(*call);
      entry["index"] = answer.tool_calls.size() - 1;
      return json_event(chunk(answer, {{"tool_calls", Json::array({std::move(entry)})}}));
    }
    return "";  // a score goes with the next chunk
  }

  std::string keep_alive(const Answer& answer) override {
    return json_event(chunk(answer, Json::object()));
  }

  std::string close(const Answer& answer) override {
    return last_chunk(chunk(answer, Json::object()), answer, include_usage_);
  }

  std::string end(Answers answers) override {
    return end_of_chunks(envelope(*answers.front(), kChunk), answers, include_usage_);
  }

  std::string fail(const Answer& /*answer*/, const ApiError& error) override {
    return http::server_sent_event(error_json(error));
  }

 private:
  static constexpr std::string_view kChunk = "chat.completion.chunk";

  Json message_json(const Answer& answer) const {
    Json message = {{"role", "assistant"}, {"content", answer.text}};
    if (answer.text.empty() && !answer.tool_calls.empty()) message["content"] = nullptr;
    if (!answer.reasoning.empty()) message["reasoning_content"] = answer.reasoning;
    for (const chat::ToolCall& call : answer.tool_calls) {
      message["tool_calls"].push_back(tool_call_json(call));
    }
    return message;
  }

  Json tool_call_json(const chat::ToolCall& call) const {
    const bool custom = custom_tools_.contains(call.name);
    const char* type = custom ? "custom" : "function";
    Json json = {{"id", call.id}, {"type", type}, {type, {{"name", call.name}}}};
    json[type][custom ? "input" : "arguments"] = custom ? custom_input(call) : call.arguments;
    return json;
  }

  Json chunk(const Answer& answer, Json delta) {
    const size_t first_unsent = std::exchange(scores_sent_.at(answer.index), answer.scores.size());
    Json json = envelope(answer, kChunk);
    json["choices"].push_back(
        {{"index", answer.index},
         {"delta", std::move(delta)},
         {"logprobs", logprobs_json(std::span(answer.scores).subspan(first_unsent))},
         {"finish_reason", nullptr}});
    return json;
  }

  std::set<std::string> custom_tools_;
  bool include_usage_ = false;
  std::array<size_t, kMaxChoices> scores_sent_{};
};

}  // namespace

Json scores_json(std::span<const ScoredToken> scores, TokenIds ids) {
  std::string list = "[";
  for (const ScoredToken& scored : scores) {
    if (&scored != scores.data()) list += ',';
    write_score(scored.chosen, ids, list);
    list += R"(,"top_logprobs":[)";
    for (const TokenScore& other : scored.alternatives) {
      if (&other != scored.alternatives.data()) list += ',';
      write_score(other, ids, list);
      list += '}';
    }
    list += "]}";
  }
  return verbatim(list += ']');
}

Json usage_json(Answers answers) {
  int64_t prompt = 0;
  int64_t reused = 0;
  int64_t generated = 0;
  int64_t reasoning = 0;
  for (const Answer* answer : answers) {
    prompt += answer->shares_prompt ? 0 : answer->figures.prompt_tokens;
    reused += answer->shares_prompt ? 0 : answer->figures.reused_tokens;
    generated += answer->figures.generated;
    reasoning += answer->reasoning_tokens;
  }
  return {{"prompt_tokens", prompt},
          {"completion_tokens", generated},
          {"total_tokens", prompt + generated},
          {"prompt_tokens_details", {{"cached_tokens", reused}}},
          {"completion_tokens_details", {{"reasoning_tokens", reasoning}}}};
}

std::string last_chunk(Json chunk, const Answer& answer, bool usage_follows) {
  chunk["choices"][0]["finish_reason"] = finish_reason(answer.stop_reason);
  if (!usage_follows) chunk["timings"] = timings_json(answer.figures);
  return json_event(chunk);
}

std::string end_of_chunks(Json envelope, Answers answers, bool with_usage) {
  envelope["usage"] = usage_json(answers);
  envelope["timings"] = timings_json(answers.front()->figures);
  return (with_usage ? json_event(envelope) : "") + http::server_sent_event("[DONE]");
}

std::unique_ptr<Dialect> chat_completions_dialect() { return std::make_unique<ChatCompletions>(); }

}  // namespace varve::api

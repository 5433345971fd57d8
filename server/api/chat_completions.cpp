#include "server/api/chat_completions.h"

#include <nlohmann/json.hpp>
#include <span>

#include "server/api/custom_tools.h"

namespace varve::api {
namespace {

Json score_json(const TokenScore& score) {
  return {{"token", score.bytes},
          {"logprob", score.logprob},
          {"bytes", std::vector<uint8_t>(score.bytes.begin(), score.bytes.end())}};
}

Json logprobs_json(std::span<const ScoredToken> scores) {
  if (scores.empty()) return nullptr;
  return {{"content", scores_json(scores)}};
}

Json usage_json(const Answer& answer) {
  const supervisor::JobFigures& figures = answer.figures;
  return {{"prompt_tokens", figures.prompt_tokens},
          {"completion_tokens", figures.generated},
          {"total_tokens", figures.prompt_tokens + figures.generated},
          {"prompt_tokens_details", {{"cached_tokens", figures.reused_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}}};
}

Json envelope(const Answer& answer, std::string_view object) {
  return {{"id", "chatcmpl-" + answer.id},
          {"object", object},
          {"created", answer.created_unix_s},
          {"model", answer.model},
          {"choices", Json::array()}};
}

std::string send(const Json& chunk) { return http::server_sent_event(to_text(chunk)); }

class ChatCompletions final : public Dialect {
 public:
  GenerationRequest read(const Field& body) override {
    include_usage_ = body["stream_options"]["include_usage"].boolean().value_or(false);
    GenerationRequest request = read_chat_completions_request(body);
    custom_tools_ = request.custom_tools;
    return request;
  }

  std::string whole(const Answer& answer) override {
    Json message = {{"role", "assistant"}, {"content", answer.text}};
    if (answer.text.empty() && !answer.tool_calls.empty()) message["content"] = nullptr;
    if (!answer.reasoning.empty()) message["reasoning_content"] = answer.reasoning;
    for (const chat::ToolCall& call : answer.tool_calls) {
      message["tool_calls"].push_back(tool_call_json(call));
    }
    Json json = envelope(answer, "chat.completion");
    json["choices"].push_back({{"index", 0},
                               {"message", std::move(message)},
                               {"logprobs", logprobs_json(answer.scores)},
                               {"finish_reason", finish_reason(answer.stop_reason)}});
    json["usage"] = usage_json(answer);
    json["timings"] = timings_json(answer.figures);
    return to_text(json);
  }

  std::string open(const Answer& answer) override {
    return send(chunk(answer, {{"role", "assistant"}, {"content", ""}}));
  }

  std::string event(const Answer& answer, const AnswerEvent& event) override {
    if (const auto* reasoning = std::get_if<chat::ReasoningDelta>(&event)) {
      return send(chunk(answer, {{"reasoning_content", reasoning->text}}));
    }
    if (const auto* text = std::get_if<chat::TextDelta>(&event)) {
      return send(chunk(answer, {{"content", text->text}}));
    }
    if (const auto* call = std::get_if<chat::ToolCall>(&event)) {
      Json entry = tool_call_json(*call);
      entry["index"] = answer.tool_calls.size() - 1;
      return send(chunk(answer, {{"tool_calls", Json::array({std::move(entry)})}}));
    }
    return "";  // a score goes with the next chunk
  }

  std::string keep_alive(const Answer& answer) override {
    return send(chunk(answer, Json::object()));
  }

  std::string close(const Answer& answer) override {
    Json last = chunk(answer, Json::object());
    last["choices"][0]["finish_reason"] = finish_reason(answer.stop_reason);
    std::string events;
    if (include_usage_) {
      events = send(last);
      last["choices"] = Json::array();
      last["usage"] = usage_json(answer);
    }
    last["timings"] = timings_json(answer.figures);
    return events + send(last) + http::server_sent_event("[DONE]");
  }

  std::string fail(const Answer& /*answer*/, const ApiError& error) override {
    return http::server_sent_event(error_json(error));
  }

 private:
  Json tool_call_json(const chat::ToolCall& call) const {
    const bool custom = custom_tools_.contains(call.name);
    const char* type = custom ? "custom" : "function";
    Json json = {{"id", call.id}, {"type", type}, {type, {{"name", call.name}}}};
    json[type][custom ? "input" : "arguments"] = custom ? custom_input(call) : call.arguments;
    return json;
  }

  Json chunk(const Answer& answer, Json delta) {
    const size_t first_unsent = std::exchange(scores_sent_, answer.scores.size());
    Json json = envelope(answer, "chat.completion.chunk");
    json["choices"].push_back(
        {{"index", 0},
         {"delta", std::move(delta)},
         {"logprobs", logprobs_json(std::span(answer.scores).subspan(first_unsent))},
         {"finish_reason", nullptr}});
    return json;
  }

  std::set<std::string> custom_tools_;
  bool include_usage_ = false;
  size_t scores_sent_ = 0;
};

}  // namespace

Json scores_json(std::span<const ScoredToken> scores) {
  Json list = Json::array();
  for (const ScoredToken& scored : scores) {
    Json entry = score_json(scored.chosen);
    Json& alternatives = entry["top_logprobs"] = Json::array();
    for (const TokenScore& other : scored.alternatives) alternatives.push_back(score_json(other));
    list.push_back(std::move(entry));
  }
  return list;
}

std::unique_ptr<Dialect> chat_completions_dialect() { return std::make_unique<ChatCompletions>(); }

}  // namespace varve::api

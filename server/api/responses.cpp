#include "server/api/responses.h"

#include "server/api/chat_completions.h"
#include "server/api/custom_tools.h"
#include "server/api/json.h"

namespace varve::api {
namespace {

Json response_usage_json(const Answer& answer) {
  const supervisor::JobFigures& figures = answer.figures;
  return {{"input_tokens", figures.prompt_tokens},
          {"input_tokens_details",
           {{"cached_tokens", figures.reused_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", figures.generated},
          {"output_tokens_details", {{"reasoning_tokens", answer.reasoning_tokens}}},
          {"total_tokens", figures.prompt_tokens + figures.generated}};
}

class Responses final : public Dialect {
 public:
  GenerationRequest read(const Field& body) override {
    ResponsesRequest request = read_responses_request(body);
    tools_ = std::move(request.tools);
    custom_tools_ = request.generation.custom_tools;
    for (const char* key : {"instructions", "max_output_tokens", "metadata", "parallel_tool_calls",
                            "temperature", "tool_choice", "tools", "top_p"}) {
      if (body[key].present()) echoed_[key] = verbatim(body[key].json_text());
    }
    return std::move(request.generation);
  }

  // By way of the stream's own items, so that the two agree.
  std::string whole(Answers answers) override {
    const Answer& answer = *answers.front();
    is_stream_ = false;
    if (!answer.reasoning.empty()) event(answer, chat::ReasoningDelta{answer.reasoning});
    if (!answer.text.empty()) event(answer, chat::TextDelta{answer.text});
    for (const chat::ToolCall& call : answer.tool_calls) event(answer, call);
    finish_item(final_status(answer));
    return to_text(final_response(answer));
  }

  std::string open(const Answer& answer) override {
    const std::string created = send("created", {{"response", response(answer, "in_progress")}});
    return created + keep_alive(answer);
  }

  std::string event(const Answer& answer, const AnswerEvent& event) override {
    if (const auto* reasoning = std::get_if<chat::ReasoningDelta>(&event)) {
      return add_text(answer, Item::reasoning, reasoning->text);
    }
    if (const auto* text = std::get_if<chat::TextDelta>(&event)) {
      return add_text(answer, Item::message, text->text);
    }
    const auto* call = std::get_if<chat::ToolCall>(&event);
    return call != nullptr ? add_call(answer, *call) : "";
  }

  std::string keep_alive(const Answer& answer) override {
    return send("in_progress", {{"response", response(answer, "in_progress")}});
  }

  std::string close(const Answer& answer) override {
    std::string events = finish_item(final_status(answer));
    return std::move(events) + send(final_status(answer), {{"response", final_response(answer)}});
  }

  std::string fail(const Answer& answer, const ApiError& error) override {
    Json failed = response(answer, "failed");
    // Codex tries again unless the code is invalid_prompt.
    failed["error"] = {{"code", error.status < 500 ? "invalid_prompt" : "server_error"},
                       {"message", error.message}};
    return send("failed", {{"response", std::move(failed)}});
  }

 private:
  enum class Item { none, reasoning, message };

  static std::string_view final_status(const Answer& answer) {
    return answer.stop_reason == StopReason::length ? "incomplete" : "completed";
  }

  static Json response(const Answer& answer, std::string_view status) {
    return {{"id", "resp_" + answer.id},
            {"object", "response"},
            {"created_at", answer.created_unix_s},
            {"model", answer.model},
            {"status", status},
            {"error", nullptr},
            {"incomplete_details", nullptr},
            {"output", Json::array()},
            {"parallel_tool_calls", true},
            {"tool_choice", "auto"},
            {"tools", Json::array()},
            {"store", false}};
  }

  Json final_response(const Answer& answer) const {
    Json json = response(answer, final_status(answer));
    json.update(echoed_);
    if (answer.stop_reason == StopReason::length) {
      json["incomplete_details"] = {{"reason", "max_output_tokens"}};
    }
    json["output"] = output_;
    json["usage"] = response_usage_json(answer);
    json["timings"] = timings_json(answer.figures);
    return json;
  }

  std::string send(std::string_view kind, Json fields) {
    if (!is_stream_) return "";
    const std::string type = fmt::format("response.{}", kind);
    fields["type"] = type;
    fields["sequence_number"] = sequence_++;
    return http::server_sent_event(to_text(fields), type);
  }

  // About the latest item, or its one part.
  std::string send_about_item(std::string_view kind, Json fields) {
    fields["item_id"] = output_.back()["id"];
    fields["output_index"] = output_.size() - 1;
    if (open_ != Item::none) fields["content_index"] = 0;
    return send(kind, std::move(fields));
  }

  std::string send_item(std::string_view kind) {
    return send(kind, {{"output_index", output_.size() - 1}, {"item", output_.back()}});
  }

  std::string start_item(const Answer& answer, std::string_view id_prefix, Json item) {
    const std::string events = finish_item("completed");
    item["id"] = fmt::format("{}_{}{}", id_prefix, answer.id, output_.size());
    item["status"] = "in_progress";
    output_.push_back(std::move(item));
    return events + send_item("output_item.added");
  }

  std::string start_text_item(const Answer& answer, Item kind) {
    const Json none = Json::array();
    const bool is_message = kind == Item::message;
    const std::string events =
        is_message ? start_item(answer, "msg",
                                {{"type", "message"}, {"role", "assistant"}, {"content", none}})
                   : start_item(answer, "rs",
                                {{"type", "reasoning"}, {"summary", none}, {"content", none}});
    open_ = kind;
    Json part = {{"type", part_type()}, {"text", ""}};
    if (is_message) part.update({{"annotations", none}, {"logprobs", verbatim("[]")}});
    output_.back()["content"].push_back(part);
    return events + send_about_item("content_part.added", {{"part", std::move(part)}});
  }

  std::string part_type() const {
    return open_ == Item::message ? "output_text" : "reasoning_text";
  }

  // Those that are new, and not the reasoning's.
  std::span<const ScoredToken> take_scores(const Answer& answer) {
    const size_t first = std::max<size_t>(scores_used_, answer.reasoning_tokens);
    scores_used_ = answer.scores.size();
    return std::span(answer.scores).subspan(std::min(first, scores_used_));
  }

  std::string add_text(const Answer& answer, Item kind, const std::string& text) {
    const std::string events = open_ == kind ? "" : start_text_item(answer, kind);
    Json& part = output_.back()["content"][0];
    part["text"].get_ref<std::string&>() += text;
    Json delta = {{"delta", text}};
    if (kind == Item::message) {
      append_items(part["logprobs"], delta["logprobs"] = scores_json(take_scores(answer)));
    }
    return events + send_about_item(part_type() + ".delta", std::move(delta));
  }

  std::string finish_item(std::string_view status) {
    if (open_ == Item::none) return "";
    const Json& part = output_.back()["content"][0];
    Json done = {{"text", part["text"]}};
    if (open_ == Item::message) done["logprobs"] = part["logprobs"];
    std::string events = send_about_item(part_type() + ".done", std::move(done));
    events += send_about_item("content_part.done", {{"part", part}});
    open_ = Item::none;
    output_.back()["status"] = status;
    return std::move(events) + send_item("output_item.done");
  }

  std::string add_call(const Answer& answer, const chat::ToolCall& call) {
    const auto known = tools_.find(call.name);
    const DeclaredTool tool = known != tools_.end() ? known->second : DeclaredTool{call.name};
    const bool custom = custom_tools_.contains(call.name);
    const std::string type = custom ? "custom_tool_call" : "function_call";
    const std::string key = custom ? "input" : "arguments";
    const std::string value = custom ? custom_input(call) : call.arguments;
    Json item = {{"type", type}, {"call_id", call.id}, {"name", tool.name}, {key, ""}};
    if (!tool.group.empty()) item["namespace"] = tool.group;

    std::string events = start_item(answer, custom ? "ctc" : "fc", std::move(item));
    events += send_about_item(fmt::format("{}_{}.delta", type, key), {{"delta", value}});
    events +=
        send_about_item(fmt::format("{}_{}.done", type, key), {{"name", tool.name}, {key, value}});
    output_.back().update({{key, value}, {"status", "completed"}});
    scores_used_ = answer.scores.size();
    return events + send_item("output_item.done");
  }

  std::map<std::string, DeclaredTool> tools_;
  std::set<std::string> custom_tools_;
  Json echoed_ = Json::object();
  Json output_ = Json::array();
  Item open_ = Item::none;  // the last of output_, while it takes text
  size_t scores_used_ = 0;
  int64_t sequence_ = 0;
  bool is_stream_ = true;
};

}  // namespace

std::unique_ptr<Dialect> responses_dialect() { return std::make_unique<Responses>(); }

}  // namespace varve::api

#include "server/api/chat_completions.h"
#include "server/api/common_fields.h"
#include "server/api/custom_tools.h"

namespace varve::api {
namespace {

constexpr auto kRefusedInChat = std::to_array<RefusedField>({
    {"functions", "[]", "send 'tools' instead"},
    {"function_call", R"("auto")", "send 'tool_choice' instead"},
    {"modalities", R"(["text"])"},
    {"audio", ""},
    {"moderation", ""},
});

chat::Role read_role(const Field& role) {
  const std::string name = role.required().text();
  if (name == "system" || name == "developer") return chat::Role::system;
  if (name == "assistant") return chat::Role::assistant;
  if (name == "tool" || name == "function") return chat::Role::tool;
  if (name != "user") role.expected("system, developer, user, assistant or tool");
  return chat::Role::user;
}

chat::Message read_content(chat::Role role, const Field& content) {
  chat::Message message{role, content.is_text() ? content.text() : ""};
  for (const Field& part : parts_of(content)) {
    const std::string type = part["type"].required().text();
    if (type == "text" || type == "refusal") {
      append_part(message, part[type].required().text());
    } else if (type == "image_url") {
      append_picture(message, (part[type].is_object() ? part[type]["url"] : part[type]).text());
      message.pictures.back().has_low_detail =
          part[type].is_object() && part[type]["detail"].text() == "low";
    } else if (part["text"].is_text()) {
      append_part(message, part["text"].text());
    } else if (type == "thinking" && part[type].is_text()) {
      message.reasoning += part[type].text();
    } else {
      append_part(message, unreadable_part(type));
    }
  }
  return message;
}

chat::ToolCall read_function_call(std::string id, const Field& function) {
  const Field arguments = function["arguments"];
  return {std::move(id), function["name"].required().text(),
          arguments.is_text() ? arguments.text() : arguments.json_text()};
}

chat::ToolCall read_call(const Field& call) {
  const Field custom = call["custom"];
  if (!custom.present()) return read_function_call(call["id"].text(), call["function"].required());
  return {call["id"].text(), custom["name"].required().text(), custom_arguments(custom["input"])};
}

chat::Message read_message(const Field& message) {
  const Field reasoning =
      message["reasoning"].is_text() ? message["reasoning"] : message["reasoning_content"];
  const chat::Role role = read_role(message["role"]);
  chat::Message result = read_content(role, message["content"]);
  if (const std::string refusal = message["refusal"].text(); !refusal.empty()) {
    append_part(result, refusal);
  }
  if (message["audio"].present()) append_part(result, unreadable_part("audio"));
  if (reasoning.present()) result.reasoning = reasoning.text();
  result.call_id = message["tool_call_id"].text();
  result.name = message["name"].text();
  if (const Field call = message["function_call"]; call.present()) {
    result.tool_calls.push_back(read_function_call("", call));
  }
  for (const Field& call : message["tool_calls"].items()) {
    result.tool_calls.push_back(read_call(call));
  }
  return result;
}

// Hosted tools are left out.
void read_tools(const Field& body, GenerationRequest& request) {
  std::vector<chat::Tool>& tools = request.conversation.tools;
  for (const Field& tool : body["tools"].items()) {
    const std::string type = tool["type"].text();
    if (type == "custom") {
      tools.push_back(read_custom_tool(tool["custom"].required()));
      request.custom_tools.insert(tools.back().name);
    } else if (type.empty() || type == "function") {
      tools.push_back(read_tool(tool["function"].required(), "parameters"));
    }
  }
}

// As routers and other makers' APIs spell it.
void read_other_thinking(const Field& body, GenerationRequest& request) {
  std::optional<bool>& thinking = request.conversation.thinking;
  for (const Field& given : {body["reasoning"], body["thinking"]}) {
    if (!given.is_object()) {
      if (given.present()) thinking = given.boolean();
      continue;
    }
    read_effort(given["effort"], request.conversation);
    if (const auto enabled = given["enabled"].boolean()) thinking = enabled;
    if (given["type"].present()) thinking = given["type"].text() != "disabled";
    for (const char* key : {"max_tokens", "budget_tokens"}) {
      if (const auto budget = given[key].integer(0)) request.reasoning_budget = budget;
    }
  }
}

}  // namespace

GenerationRequest read_chat_completions_request(const Field& body) {
  GenerationRequest request;
  for (const Field& message : body["messages"].required().items()) {
    request.conversation.messages.push_back(read_message(message));
  }
  if (request.conversation.messages.empty()) body["messages"].reject("is empty");
  refuse_fields(body, kRefusedInChat);
  read_tools(body, request);
  read_openai_tool_choice(body, request);
  read_other_thinking(body, request);
  request.answer_schema =
      read_answer_schema(body["response_format"], body["response_format"]["json_schema"]);
  for (const Field& limit : {body["max_tokens"], body["max_completion_tokens"]}) {
    // -1 is llama.cpp's "no limit".
    if (limit.present() && limit.json_text() != "-1") request.max_tokens = limit.integer(1);
  }
  const int64_t alternatives = body["top_logprobs"].integer(0, kMaxLogprobs).value_or(0);
  if (body["logprobs"].boolean().value_or(alternatives > 0)) request.logprobs = alternatives;
  read_choices(body, request);
  read_common_fields(body, request);
  return request;
}

}  // namespace varve::api

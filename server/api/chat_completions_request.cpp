#include "kernels/ops/sampling.h"
#include "server/api/chat_completions.h"

namespace varve::api {
namespace {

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
    } else {
      part["type"].expected("text or image_url");
    }
  }
  return message;
}

chat::Message read_message(const Field& message) {
  const Field reasoning =
      message["reasoning"].is_text() ? message["reasoning"] : message["reasoning_content"];
  const chat::Role role = read_role(message["role"]);
  chat::Message result = read_content(role, message["content"]);
  result.reasoning = reasoning.text();
  result.call_id = message["tool_call_id"].text();
  for (const Field& call : message["tool_calls"].items()) {
    const Field function = call["function"].required();
    const Field arguments = function["arguments"];
    result.tool_calls.push_back({call["id"].text(), function["name"].required().text(),
                                 arguments.is_text() ? arguments.text() : arguments.json_text()});
  }
  return result;
}

void read_tools(const Field& body, chat::Conversation& conversation) {
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].present() && tool["type"].text() != "function") continue;
    conversation.tools.push_back(read_tool(tool["function"].required(), "parameters"));
  }
}

}  // namespace

GenerationRequest read_chat_completions_request(const Field& body) {
  GenerationRequest request;
  for (const Field& message : body["messages"].required().items()) {
    request.conversation.messages.push_back(read_message(message));
  }
  if (request.conversation.messages.empty()) body["messages"].reject("is empty");
  read_tools(body, request.conversation);
  read_template_settings(body, request.conversation);
  read_openai_tool_choice(body, request);
  request.answer_schema =
      read_answer_schema(body["response_format"], body["response_format"]["json_schema"]);
  request.reasoning_budget = body["reasoning_budget_tokens"].integer(0);
  // To ignore it would give the client something other than what it asked for.
  if (body["functions"].present()) body["functions"].expected("nothing: send 'tools' instead");
  if (body["n"].integer().value_or(1) != 1) body["n"].expected("1");

  request.sampling = read_sampling(body);
  request.stop_strings = read_stop_strings(body["stop"]);
  for (const Field& limit : {body["max_tokens"], body["max_completion_tokens"]}) {
    // -1 is llama.cpp's "no limit".
    if (limit.present() && limit.json_text() != "-1") request.max_tokens = limit.integer(1);
  }
  const int64_t alternatives = body["top_logprobs"].integer(0, ops::kMaxAlternatives).value_or(0);
  if (body["logprobs"].boolean().value_or(false)) request.logprobs = alternatives;
  request.stream = body["stream"].boolean().value_or(false);
  return request;
}

}  // namespace varve::api

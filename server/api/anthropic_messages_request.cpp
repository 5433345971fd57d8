#include "server/api/anthropic_messages.h"

namespace varve::api {
namespace {

// Claude Code starts its system prompt with a block that differs in every request.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

std::string block_text(const Field& block) {
  const std::string type = block["type"].required().text();
  if (type == "text") return block["text"].required().text();
  if (type == "document" && block["source"]["type"].text() == "text") {
    return block["source"]["data"].text();
  }
  return unreadable_part(type);
}

std::string read_text(const Field& content, bool is_system = false) {
  if (!content.present() || content.is_text()) return content.text();
  std::string text;
  for (const Field& block : parts_of(content)) {
    const std::string part = block_text(block);
    if (!is_system || !part.starts_with(kBillingHeader)) append_part(text, part);
  }
  return text;
}

// Tool results become messages of their own, ahead of what the user adds.
void read_user(const Field& content, std::vector<chat::Message>& messages) {
  chat::Message user{.text = content.is_text() ? content.text() : ""};
  bool has_results = false;
  for (const Field& block : parts_of(content)) {
    if (block["type"].text() != "tool_result") {
      append_part(user.text, block_text(block));
      continue;
    }
    has_results = true;
    messages.push_back({.role = chat::Role::tool,
                        .text = read_text(block["content"]),
                        .call_id = block["tool_use_id"].text()});
  }
  if (!has_results || !user.text.empty()) messages.push_back(std::move(user));
}

chat::Message read_assistant(const Field& content) {
  chat::Message message{.role = chat::Role::assistant,
                        .text = content.is_text() ? content.text() : ""};
  for (const Field& block : parts_of(content)) {
    const std::string type = block["type"].required().text();
    if (type == "thinking") {
      message.reasoning += block["thinking"].text();
    } else if (type == "text") {
      message.text += block["text"].required().text();
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {block["id"].text(), block["name"].required().text(), block["input"].json_text()});
    }
  }
  return message;
}

void read_messages(const Field& body, std::vector<chat::Message>& messages) {
  if (std::string system = read_text(body["system"], true); !system.empty()) {
    messages.push_back({chat::Role::system, std::move(system)});
  }
  const std::vector<Field> items = body["messages"].required().items();
  if (items.empty()) body["messages"].reject("is empty");
  for (const Field& message : items) {
    const std::string role = message["role"].required().text();
    const Field content = message["content"].required();
    if (role == "user") {
      read_user(content, messages);
    } else if (role == "assistant") {
      messages.push_back(read_assistant(content));
    } else if (role == "system") {
      messages.push_back({chat::Role::system, read_text(content, true)});
    } else {
      message["role"].expected("user, assistant or system");
    }
  }
}

void read_tools(const Field& body, GenerationRequest& request) {
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].present() && tool["type"].text() != "custom") continue;  // hosted
    request.conversation.tools.push_back(read_tool(tool, "input_schema"));
  }
  const Field choice = body["tool_choice"];
  if (!choice.present()) return;
  const std::string mode = choice["type"].required().text();
  request.conversation.may_call_tools = mode != "none";
  request.tool_choice.forced = mode == "any" || mode == "tool";
  request.tool_choice.parallel = !choice["disable_parallel_tool_use"].boolean().value_or(false);
  if (mode == "tool") request.tool_choice.name = choice["name"].required().text();
  if (!request.tool_choice.forced && mode != "auto" && mode != "none") {
    choice["type"].expected("auto, any, tool or none");
  }
}

// In this API thinking is off unless asked for, and clients take the first block for the text.
void read_thinking(const Field& body, GenerationRequest& request) {
  read_effort(body["output_config"]["effort"], request.conversation);
  const Field thinking = body["thinking"];
  request.conversation.thinking = thinking.present() && thinking["type"].text() != "disabled";
  request.reasoning_budget = thinking["budget_tokens"].integer(0);
}

}  // namespace

GenerationRequest read_messages_request(const Field& body) {
  GenerationRequest request;
  read_messages(body, request.conversation.messages);
  read_tools(body, request);
  read_thinking(body, request);
  const Field format = body["output_config"]["format"].present() ? body["output_config"]["format"]
                                                                 : body["output_format"];
  request.answer_schema = read_answer_schema(format, format);
  request.sampling = read_sampling(body);
  request.stop_strings = read_stop_strings(body["stop_sequences"]);
  request.max_tokens = body["max_tokens"].integer(1);
  request.stream = body["stream"].boolean().value_or(false);
  return request;
}

}  // namespace varve::api

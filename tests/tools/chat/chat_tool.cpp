// chat_tool MODEL: prints a JSON array of token ids for each line of standard input. A line is a
// JSON string to tokenize, or a JSON object with a conversation to render.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include "engine/gguf/model_file.h"
#include "engine/runtime/real/real_runtime.h"
#include "server/chat/chat_model.h"
#include "server/chat/json_text.h"

namespace varve::chat {
namespace {

std::string field(std::string_view object, std::string_view key) {
  const auto members = json_object(object).value();
  const JsonMember* member = find_member(members, key);
  return member == nullptr ? "" : member->text;
}

// The `function` of each, if it has one.
std::vector<std::string> items(std::string_view object, std::string_view key) {
  std::vector<std::string> result;
  for (const auto& item : json_members(field(object, key)).value_or(std::vector<JsonMember>())) {
    const std::string function = field(item.json, "function");
    result.push_back(function.empty() ? item.json : function);
  }
  return result;
}

Message read_message(const std::string& json) {
  Message message{.text = field(json, "content"), .reasoning = field(json, "reasoning_content")};
  const std::string role = field(json, "role");
  if (role == "system" || role == "developer") message.role = Role::system;
  if (role == "assistant") message.role = Role::assistant;
  if (role == "tool") message.role = Role::tool;
  for (const std::string& call : items(json, "tool_calls")) {
    message.tool_calls.push_back({"", field(call, "name"), field(call, "arguments")});
  }
  return message;
}

// The keys are those that a chat template takes.
Conversation read_conversation(const std::string& json) {
  Conversation conversation;
  for (const std::string& message : items(json, "messages")) {
    conversation.messages.push_back(read_message(message));
  }
  for (const std::string& tool : items(json, "tools")) {
    conversation.tools.push_back(
        {field(tool, "name"), field(tool, "description"), field(tool, "parameters")});
  }
  if (const std::string thinking = field(json, "enable_thinking"); !thinking.empty()) {
    conversation.thinking = thinking == "true";
  }
  const std::string effort = field(json, "reasoning_effort");
  if (effort == "low") conversation.effort = Effort::low;
  if (effort == "medium") conversation.effort = Effort::medium;
  if (effort == "xhigh") conversation.effort = Effort::high;
  return conversation;
}

Status run(const std::string& path) {
  const auto runtime = make_thread_runtime();
  VARVE_ASSIGN(const gguf::ModelFile file, gguf::open_model(runtime->files(), path));
  VARVE_ASSIGN(const auto model, ChatModel::create(file.metadata));
  for (std::string line; std::getline(std::cin, line);) {
    Prompt prompt;
    if (line.starts_with('"')) {
      model->tokenizer().encode(json_members("[" + line + "]").value()[0].text, prompt.tokens);
    } else {
      VARVE_ASSIGN(prompt, model->render(read_conversation(line)));
    }
    fmt::print("[{}]\n", fmt::join(prompt.tokens, ","));
  }
  return {};
}

}  // namespace
}  // namespace varve::chat

int main(int argc, char** argv) {
  std::ios::sync_with_stdio(false);
  const varve::Status status = varve::chat::run(argc == 2 ? argv[1] : "");
  if (!status.ok()) fmt::print(stderr, "{}\n", status.error().message);
  return status.ok() ? 0 : 2;
}

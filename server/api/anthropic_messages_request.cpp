#include <algorithm>
#include <map>

#include "server/api/anthropic_messages.h"
#include "server/api/common_fields.h"

namespace varve::api {
namespace {

// Claude Code starts its system prompt with a block that differs in every request.
constexpr std::string_view kBillingHeader = "x-anthropic-billing-header:";

constexpr auto kRefusedInMessages = std::to_array<RefusedField>({
    {"thread", "", "varve stores no conversations, so send the whole history"},
    {"compaction", "", "ask the model for a summary"},
});
constexpr auto kRefusedInOutputConfig = std::to_array<RefusedField>({{"task_budget", ""}});

void read_block(const Field& block, chat::Message& message);

// A document or a search result, after its title and whatever else says where it is from.
void read_source(const Field& block, const Field& content, chat::Message& message) {
  for (const char* key : {"title", "source", "context"}) {
    if (block[key].is_text()) append_part(message, block[key].text());
  }
  if (content.is_text()) append_part(message, content.text());
  for (const Field& part : parts_of(content)) read_block(part, message);
}

void read_block(const Field& block, chat::Message& message) {
  const std::string type = block["type"].required().text();
  const std::string source = type == "document" ? block["source"]["type"].text() : "";
  if (type == "text") {
    const std::string text = block["text"].required().text();
    const bool dropped = message.role == chat::Role::system && text.starts_with(kBillingHeader);
    if (!dropped) append_part(message, text);
  } else if (type == "image") {
    const Field data = block["source"]["data"];
    append_picture(message, data.present() ? "data:;base64," + data.text() : "");
  } else if (source == "text" || source == "content") {
    read_source(block, block["source"][source == "text" ? "data" : "content"], message);
  } else if (type == "search_result") {
    read_source(block, block["content"], message);
  } else if (type == "tool_reference") {
    append_part(message, fmt::format("[the tool {}]", block["tool_name"].text()));
  } else if (type != "tool_addition" && type != "tool_removal") {
    append_part(message, unreadable_part(type));
  }
}

chat::Message read_blocks(chat::Role role, const Field& content, std::string opening = "") {
  chat::Message message{role, std::move(opening)};
  if (content.is_text()) append_part(message, content.text());
  for (const Field& block : parts_of(content)) read_block(block, message);
  return message;
}

// Tool results become messages of their own, ahead of what the user adds.
void read_user(const Field& content, std::vector<chat::Message>& messages) {
  chat::Message user{.text = content.is_text() ? content.text() : ""};
  bool has_results = false;
  for (const Field& block : parts_of(content)) {
    if (block["type"].text() != "tool_result") {
      read_block(block, user);
      continue;
    }
    has_results = true;
    // No template has a place for these.
    const bool failed = block["is_error"].boolean() == true || block["status"].text() == "failed";
    const bool runs = block["status"].text() == "running";
    messages.push_back(read_blocks(chat::Role::tool, block["content"],
                                   failed ? "[the call failed]"
                                   : runs ? "[the call is still running]"
                                          : ""));
    messages.back().call_id = block["tool_use_id"].text();
  }
  if (!has_results || !user.text.empty() || !user.pictures.empty()) {
    messages.push_back(std::move(user));
  }
}

// Not in earlier messages or in a tool's result, where it would block the conversation for good.
void refuse_citations(const Field& content) {
  for (const Field& block : parts_of(content)) {
    const Field citations = block["citations"];
    if (citations.is_object() && citations["enabled"].boolean() == true) {
      citations.reject("is not supported: ask the model to quote its sources");
    }
  }
}

// The blocks of hosted tools are left out.
chat::Message read_assistant(const Field& content) {
  chat::Message message{.role = chat::Role::assistant,
                        .text = content.is_text() ? content.text() : ""};
  for (const Field& block : parts_of(content)) {
    const std::string type = block["type"].required().text();
    if (type == "thinking") {
      message.reasoning += block["thinking"].text() + omitted_thinking(block["signature"].text());
    } else if (type == "text") {
      message.text += block["text"].required().text();
    } else if (type == "compaction") {
      message.text += block["content"].text();
    } else if (type == "tool_use") {
      message.tool_calls.push_back(
          {block["id"].text(), block["name"].required().text(), block["input"].json_text()});
    }
  }
  return message;
}

// Hosted tools are left out.
void add_tool(const Field& declared, std::vector<chat::Tool>& tools) {
  if (declared["type"].present() && declared["type"].text() != "custom") return;
  tools.push_back(read_tool(declared, "input_schema"));
  for (const Field& example : declared["input_examples"].items()) {
    append_part(tools.back().description, "Example input: " + example.json_text());
  }
}

class MessagesReader {
 public:
  explicit MessagesReader(chat::Conversation& conversation) : conversation_(conversation) {}

  void read(const Field& body) {
    std::vector<chat::Message>& messages = conversation_.messages;
    if (chat::Message system = read_blocks(chat::Role::system, body["system"]);
        !system.text.empty()) {
      messages.push_back(std::move(system));
    }
    const std::vector<Field> items = body["messages"].required().items();
    const Field* last_user = nullptr;
    for (const Field& message : items) {
      if (message["role"].text() == "user") last_user = &message;
    }
    for (const Field& message : items) {
      const std::string role = message["role"].required().text();
      if (role == "user") {
        read_user(message["content"].required(), messages);
      } else if (role == "assistant") {
        messages.push_back(read_assistant(message["content"].required()));
      } else if (role == "system") {
        read_system(message, last_user != nullptr && &message < last_user);
      } else {
        message["role"].expected("user, assistant or system");
      }
    }
    if (items.empty() || messages.empty()) body["messages"].reject("is empty");
    if (last_user != nullptr) refuse_citations((*last_user)["content"]);
    std::erase_if(conversation_.tools,
                  [&](const chat::Tool& tool) { return withdrawn_[tool.name]; });
  }

 private:
  // Besides its text, it may change the tools and the effort from there on.
  void read_system(const Field& message, bool has_later_user) {
    read_effort(message["output_config"]["effort"], conversation_);
    for (const Field& block : parts_of(message["content"])) {
      const std::string type = block["type"].text();
      if (type != "tool_addition" && type != "tool_removal") continue;
      const Field definition = block["tool"]["definition"];
      if (definition.present()) add_tool(definition, conversation_.tools);
      withdrawn_[(definition.present() ? definition : block["tool"])["name"].text()] =
          type == "tool_removal";
    }
    if (has_later_user && message["clear_at"].text() == "next_user_message") return;
    chat::Message system = read_blocks(chat::Role::system, message["content"]);
    if (!system.text.empty() || !system.pictures.empty()) {
      conversation_.messages.push_back(std::move(system));
    }
  }

  chat::Conversation& conversation_;
  std::map<std::string, bool> withdrawn_;
};

void read_tool_choice(const Field& choice, GenerationRequest& request) {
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
void read_messages_thinking(const Field& thinking, GenerationRequest& request) {
  const std::string type = thinking.present() ? thinking["type"].text() : "disabled";
  if (type != "enabled" && type != "adaptive" && type != "disabled") {
    thinking["type"].expected("enabled, adaptive or disabled");
  }
  request.conversation.thinking = type != "disabled";
  request.reasoning_budget = thinking["budget_tokens"].integer(0);
}

// Of the edits that a server may make to the history, varve has the one that clears thinking.
void read_edits(const Field& edits, chat::Conversation& conversation) {
  for (const Field& edit : edits.items()) {
    if (!edit["type"].required().text().starts_with("clear_thinking")) {
      edit["type"].expected("clear_thinking_20251015");
    }
    const Field keep = edit["keep"];
    const bool keeps_all = keep.is_text() || keep["type"].text() == "all";
    if (keeps_all) continue;
    int64_t turns = keep["value"].integer(0).value_or(1);
    bool turn_has_reasoning = false;
    // A turn lasts from one user's message to the next, through any calls.
    for (auto it = conversation.messages.rbegin(); it != conversation.messages.rend(); ++it) {
      if (it->role == chat::Role::user && std::exchange(turn_has_reasoning, false)) --turns;
      turn_has_reasoning = turn_has_reasoning || !it->reasoning.empty();
      if (turns <= 0) it->reasoning.clear();
    }
    if (edits.item(1).present()) return edits.reject("must have one edit at most");
  }
}

// A last assistant message is the start of the answer, unless its calls have ended it.
void read_prefill(chat::Conversation& conversation) {
  if (conversation.messages.empty()) return;
  chat::Message& last = conversation.messages.back();
  if (last.role != chat::Role::assistant || !last.tool_calls.empty()) return;
  // Thinking that was cut off is begun anew.
  if (last.text.empty()) last.reasoning.clear();
  conversation.ending = chat::PromptEnd::continued;
}

}  // namespace

GenerationRequest read_messages_request(const Field& body) {
  GenerationRequest request;
  chat::Conversation& conversation = request.conversation;
  const Field output = body["output_config"];
  refuse_fields(body, kRefusedInMessages);
  refuse_fields(output, kRefusedInOutputConfig);
  for (const Field& tool : body["tools"].items()) add_tool(tool, conversation.tools);
  read_effort(output["effort"], conversation);
  MessagesReader(conversation).read(body);
  keep_latest_definitions(conversation.tools);
  read_edits(body["context_management"]["edits"], conversation);
  read_prefill(conversation);
  read_tool_choice(body["tool_choice"], request);
  read_messages_thinking(body["thinking"], request);
  const Field format = output["format"].present() ? output["format"] : body["output_format"];
  request.answer_schema = read_answer_schema(format, format);
  request.stop_strings = read_stop_strings(body["stop_sequences"]);
  request.max_tokens = body["max_tokens"].integer(0);
  read_common_fields(body, request);
  return request;
}

}  // namespace varve::api

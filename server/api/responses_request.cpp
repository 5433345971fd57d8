#include <algorithm>

#include "server/api/common_fields.h"
#include "server/api/custom_tools.h"
#include "server/api/responses.h"

namespace varve::api {
namespace {

using chat::Role;

constexpr size_t kMaxNamespaceBytes = 128;  // it is repeated in each tool's name

constexpr std::string_view kSendHistory = "it needs stored state; send the whole history as input";

constexpr auto kRefusedInResponses = std::to_array<RefusedField>({
    {"previous_response_id", "", kSendHistory},
    {"conversation", "", kSendHistory},
    {"prompt", "", kSendHistory},
    {"background", "false", "varve stores no responses"},
    {"context_management", "[]", "ask the model for a summary"},
    {"moderation", ""},
});
constexpr auto kRefusedInReasoning =
    std::to_array<RefusedField>({{"mode", R"("standard")"}, {"experimental", "{}"}});
constexpr auto kRefusedInUpdates =
    std::to_array<RefusedField>({{"tools", "{}", "send an item of the type additional_tools"}});

// Hosted tools are left out.
void read_response_tools(const Field& tools, const std::string& group, ResponsesRequest& request) {
  std::vector<chat::Tool>& all = request.generation.conversation.tools;
  for (const Field& declared : tools.items()) {
    const std::string type = declared["type"].required().text();
    if (type == "namespace") {
      const std::string name = declared["name"].required().text();
      if (name.size() > kMaxNamespaceBytes) {
        return declared["name"].reject(fmt::format("is longer than {} bytes", kMaxNamespaceBytes));
      }
      const size_t first = all.size();
      read_response_tools(declared["tools"], name, request);
      // A template has no place for a group's own description.
      std::string description = declared["description"].text();
      if (first == all.size() || description.empty()) continue;
      append_part(description, all[first].description);
      all[first].description = std::move(description);
    }
    if (type != "function" && type != "custom") continue;
    chat::Tool tool =
        type == "custom" ? read_custom_tool(declared) : read_tool(declared, "parameters");
    const std::string name = std::exchange(tool.name, flat_name(group, tool.name));
    request.tools[tool.name] = {name, group};
    if (type == "custom") request.generation.custom_tools.insert(tool.name);
    all.push_back(std::move(tool));
  }
}

// What the request sets, and an item of the type configuration_update sets anew.
void read_configuration(const Field& holder, GenerationRequest& request) {
  const Field reasoning = holder["reasoning"];
  refuse_fields(reasoning, kRefusedInReasoning);
  read_effort(reasoning["effort"], request.conversation);
  if (const std::string context = reasoning["context"].text();
      !context.empty() && context != "auto") {
    request.conversation.keeps_reasoning = context == "all_turns";
  }
  if (const Field format = holder["text"]["format"]; format.present()) {
    request.answer_schema = read_answer_schema(format, format);
  }
}

chat::Message read_parts(Role role, const Field& content) {
  chat::Message message{role, content.is_text() ? content.text() : ""};
  for (const Field& part : parts_of(content)) {
    const std::string type = part["type"].required().text();
    if (type == "input_image") {
      append_picture(message, part["image_url"].text());
      message.pictures.back().has_low_detail = part["detail"].text() == "low";
      continue;
    }
    const Field given = part[type == "refusal" ? "refusal" : "text"];
    append_part(message, given.present() ? given.text() : unreadable_part(type));
  }
  return message;
}

std::string read_input_text(const Field& content) {
  return read_parts(Role::assistant, content).text;
}

// The calls that a client runs itself.
constexpr auto kClientCalls =
    std::to_array<std::string_view>({"function_call", "custom_tool_call", "local_shell_call",
                                     "shell_call", "apply_patch_call", "computer_call"});

// One answer comes back as several items: reasoning, a message, calls.
class InputReader {
 public:
  explicit InputReader(ResponsesRequest& request)
      : request_(request), messages_(request.generation.conversation.messages) {}

  void read(const Field& item) {
    const std::string type = item["type"].text();
    if (type.empty() || type == "message") {
      read_message(item);
    } else if (type == "reasoning") {
      const std::string content = read_input_text(item["content"]);
      chat::Message& turn = assistant_turn(!in_answer() || has_spoken());
      append_part(turn.reasoning, content.empty() ? read_input_text(item["summary"]) : content);
    } else if (type == "additional_tools" || type == "tool_search_output") {
      read_response_tools(item["tools"], "", request_);
    } else if (type == "configuration_update") {
      refuse_fields(item, kRefusedInUpdates);
      read_configuration(item, request_.generation);
    } else if (type == "item_reference") {
      item.reject("refers to a stored item, but varve stores none: send the item itself");
    } else if (type == "compaction_trigger") {
      item.reject("is a compaction_trigger, which is not supported: ask the model for a summary");
    } else if (type.ends_with("_call_output")) {
      read_output(item);
    } else if (std::ranges::count(kClientCalls, type) > 0) {
      read_call(item, type);
    } else if (!type.ends_with("_call") && !type.starts_with("mcp_")) {
      // Those are the work of hosted tools.
      messages_.push_back({Role::user, unreadable_part(type)});
    }
  }

  // An answer that was cut off while reasoning is asked for again.
  void drop_lone_reasoning() {
    if (in_answer() && !has_spoken()) messages_.pop_back();
  }

 private:
  bool in_answer() const { return !messages_.empty() && messages_.back().role == Role::assistant; }
  bool has_spoken() const {
    return !messages_.back().text.empty() || !messages_.back().tool_calls.empty();
  }

  chat::Message& assistant_turn(bool is_new) {
    if (is_new) messages_.push_back({.role = Role::assistant});
    return messages_.back();
  }

  void read_message(const Field& item) {
    const std::string role = item["role"].required().text();
    if (role == "assistant") {
      assistant_turn(!in_answer() || (has_spoken() && messages_.back().tool_calls.empty())).text +=
          read_input_text(item["content"]);
    } else if (role == "user" || role == "system" || role == "developer") {
      messages_.push_back(read_parts(role == "user" ? Role::user : Role::system, item["content"]));
    } else {
      item["role"].expected("system, developer, user or assistant");
    }
  }

  void read_call(const Field& item, const std::string& type) {
    chat::ToolCall call{.id = item["call_id"].text()};
    if (type == "function_call" || type == "custom_tool_call") {
      call.name = flat_name(item["namespace"].text(), item["name"].required().text());
      call.arguments =
          type == "function_call" ? item["arguments"].text() : custom_arguments(item["input"]);
    } else {
      // One of OpenAI's own tools, from a history that another model began.
      call.name = type.substr(0, type.rfind('_'));
      call.arguments = item[item["action"].present() ? "action" : "operation"].json_text();
    }
    assistant_turn(!in_answer()).tool_calls.push_back(std::move(call));
  }

  void read_output(const Field& item) {
    const Field output = item["output"];
    if (output.is_object()) {
      messages_.push_back({Role::tool, unreadable_part(output["type"].text())});
    } else if (output.item(0).is_object() && !output.item(0)["type"].present()) {
      messages_.push_back({Role::tool, output.json_text()});
    } else {
      messages_.push_back(read_parts(Role::tool, output));
    }
    messages_.back().call_id = item["call_id"].text();
  }

  ResponsesRequest& request_;
  std::vector<chat::Message>& messages_;
};

void read_input(const Field& body, ResponsesRequest& request) {
  std::vector<chat::Message>& messages = request.generation.conversation.messages;
  if (const std::string instructions = body["instructions"].text(); !instructions.empty()) {
    messages.push_back({Role::system, instructions});
  }
  const Field input = body["input"].required();
  if (input.is_text()) messages.push_back({Role::user, input.text()});
  InputReader reader(request);
  for (const Field& item : parts_of(input)) reader.read(item);
  reader.drop_lone_reasoning();
  if (messages.empty()) input.reject("is empty");
}

}  // namespace

ResponsesRequest read_responses_request(const Field& body) {
  ResponsesRequest result;
  GenerationRequest& request = result.generation;
  refuse_fields(body, kRefusedInResponses);
  read_response_tools(body["tools"], "", result);
  read_configuration(body, request);
  read_input(body, result);
  keep_latest_definitions(request.conversation.tools);
  read_openai_tool_choice(body, request);
  request.max_tokens = body["max_output_tokens"].integer(1);
  if (body["prompt_cache_options"]["prewarm"].boolean() == true) request.max_tokens = 0;
  for (const Field& extra : body["include"].items()) {
    if (extra.text() != "message.output_text.logprobs") continue;
    request.logprobs = body["top_logprobs"].integer(0, kMaxLogprobs).value_or(0);
  }
  read_common_fields(body, request);
  return result;
}

}  // namespace varve::api

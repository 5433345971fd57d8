#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What every API's request is translated into. JSON is kept as text, in the client's key order.
#include "engine/protocol/choices.h"

namespace varve::chat {

// OpenAI's `developer` is `system`.
enum class Role { system, user, assistant, tool };

struct ToolCall {
  std::string id;  // the API layer makes these; a model does not write one
  std::string name;
  std::string arguments;  // a JSON object; in a history, whatever the client sent

  bool operator==(const ToolCall&) const = default;
};

struct Picture {
  size_t offset = 0;  // into its message's text
  std::string url;    // as the client sent it, until it has been measured
  int32_t tokens = 0;
  bool has_low_detail = false;
};

struct Message {
  Role role = Role::user;
  std::string text;                  // for a tool, its result
  std::string reasoning;             // an assistant's
  std::vector<ToolCall> tool_calls;  // an assistant's
  std::string call_id;               // a tool's: the call that it answers
  std::vector<Picture> pictures;     // those of users and tools are written
  std::string name;                  // of the speaker, which few templates show
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // a JSON Schema, or empty
  // If it is not empty, every call has to fit this schema. The model does not see it.
  std::string strict_schema;

  std::string_view enforced_schema() const {
    return strict_schema.empty() ? parameters : strict_schema;
  }
};

inline constexpr auto kEffortNames =
    std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});

inline std::optional<Effort> effort_named(std::string_view name) {
  for (size_t level = 0; level < kEffortNames.size(); ++level) {
    if (kEffortNames[level] == name) return static_cast<Effort>(level);
  }
  return std::nullopt;
}

// What follows the messages in the prompt.
enum class PromptEnd {
  new_turn,  // the opening of an answer
  nothing,
  continued,  // the last message, an assistant's without calls, is left open
};

// Messages may come in any order.
struct Conversation {
  std::vector<Message> messages;
  std::vector<Tool> tools;
  bool may_call_tools = true;    // false: the tools are shown, but no call is parsed
  bool withholds_tools = false;  // the client has further ones, which must not be called
  std::optional<bool> thinking;  // unset: the model's default
  std::optional<Effort> effort;
  std::optional<bool> keeps_reasoning;  // of earlier turns, if the template lets one choose
  std::string variables;  // a JSON object of further variables for the template, or empty
  PromptEnd ending = PromptEnd::new_turn;
  int64_t unix_time_s = 0;  // plus the time zone's offset, for templates that tell the date
};

// Of all its text, but for pictures.
inline size_t count_bytes(const Conversation& conversation) {
  size_t bytes = conversation.variables.size();
  for (const Message& message : conversation.messages) {
    bytes += message.text.size() + message.reasoning.size() + message.call_id.size() +
             message.name.size();
    for (const ToolCall& call : message.tool_calls) {
      bytes += call.id.size() + call.name.size() + call.arguments.size();
    }
  }
  for (const Tool& tool : conversation.tools) {
    bytes += tool.name.size() + tool.description.size() + tool.parameters.size();
  }
  return bytes;
}

}  // namespace varve::chat

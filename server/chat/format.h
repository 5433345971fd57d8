#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/wire/messages.h"
#include "server/chat/answer_reader.h"
#include "server/chat/conversation.h"
#include "server/chat/script.h"

namespace varve::chat {

// A family of chat templates, written out in C++.
class Format {
 public:
  virtual ~Format() = default;

  virtual std::string_view name() const = 0;
  // The added tokens that the vocabulary must have.
  virtual std::vector<std::string_view> turn_markers() const = 0;
  // Markup.
  virtual std::string_view turn_ending() const = 0;
  // Writes each turn, and as one more the opening of the answer. There is at least one message.
  virtual void write(const Conversation& conversation, Script& script) const = 0;
  virtual AnswerSyntax answer_syntax(const Conversation& conversation) const = 0;
  virtual wire::Sampling default_sampling(const Conversation& conversation) const = 0;
};

// `name` is the chat-format option. Within a family, the template settles the details.
Result<std::unique_ptr<Format>> make_format(std::string_view name, std::string_view chat_template);

// chatml, qwen3, qwen3.5 or flash-next.
std::unique_ptr<Format> make_chatml_format(std::string_view name, std::string_view chat_template);
std::unique_ptr<Format> make_llama3_format(std::string_view chat_template);

// For the formats: a tool as templates get it, and a call's arguments as JSON if they are that.
std::string tool_json(const Tool& tool, int indent = 0);
std::string arguments_json(const ToolCall& call);

inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

}  // namespace varve::chat

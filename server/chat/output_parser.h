#pragma once

#include <string>
#include <vector>

#include "engine/formats/gguf/vocabulary.h"
#include "engine/protocol/messages.h"
#include "server/chat/answer_reader.h"

namespace varve::chat {

// Turns one answer's tokens into events. Joined up, these depend on the answer's bytes alone, not
// on how tokens divide them.
class OutputParser {
 public:
  OutputParser(const gguf::Vocabulary& vocabulary, AnswerReader reader,
               std::vector<std::string> stop_strings);

  // Takes every token. With the last, all that was held back comes out, except for a tool call
  // that was cut short.
  std::vector<OutputEvent> feed(const wire::Token& token);

  // The stop string that ended the answer, or null.
  const std::string* stop_string() const { return reader_.stop_string(); }
  // Whether the turn has only reasoning, which was never closed.
  bool lacks_answer() const { return reader_.in_reasoning() && message_.tool_calls.empty(); }
  int32_t reasoning_tokens() const { return reasoning_tokens_; }

  // The events so far, joined.
  const Message& message() const { return message_; }
  // Without a stop token.
  const std::vector<wire::TokenId>& tokens() const { return tokens_; }
  // Whether the answer has ended, and tokens() and message() say the same: nothing was cut away
  // and nothing is left open.
  bool ended_cleanly() const { return ended_cleanly_; }

 private:
  void record(const OutputEvent& event);

  const gguf::Vocabulary* vocabulary_;
  AnswerReader reader_;
  Message message_{.role = Role::assistant};
  std::vector<wire::TokenId> tokens_;
  int32_t reasoning_tokens_ = 0;
  bool ended_cleanly_ = false;
};

}  // namespace varve::chat

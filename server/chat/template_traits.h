// What a chat template can write. Templates do not declare it, so it is found by rendering small
// conversations and looking at what comes out.
#pragma once

#include <bitset>
#include <optional>
#include <string>
#include <vector>

#include "server/chat/conversation.h"
#include "server/chat/tokenizer.h"
#include "server/chat/tool_calls.h"

namespace varve::chat {

struct ChatTemplate;

// With the defaults, a conversation is passed to the template as it is.
struct TemplateTraits {
  bool shows_system = true;
  bool shows_lone_system = true;       // without a user's message
  bool shows_second_system = true;     // right after the first
  bool shows_late_system = true;       // after a message of another role
  bool shows_only_system_late = true;  // the same, if it is the only one
  bool takes_system_stub = false;      // a ChatML answer's turn can be made a system turn
  std::string default_system;          // what it says in place of a system message

  bool takes_null_tools = true;  // as transformers passes them if there are none
  bool shows_tools = true;
  bool shows_calls = true;
  bool needs_null_beside_calls = false;  // as the message's content
  bool shows_parallel_calls = true;
  bool shows_opening_call = true;  // before any user's message
  bool shows_results = true;
  bool takes_object_arguments = true;
  bool takes_text_arguments = true;
  // How the model writes a call. Unset if varve cannot read that.
  std::optional<CallSyntax> calls = CallSyntax::tagged_json;
  std::string unreadable_call;  // an example, if the template has one

  bool takes_picture_parts = false;

  bool needs_reasoning_field = false;  // in each answer, if only an empty one
  bool gets_thinking_field = true;     // the reasoning once more, under that name
  bool shows_only_thinking = false;    // and not `reasoning_content`
  bool reasons = false;                // between <think> and </think>
  std::string other_reasoning_ending;  // if it reasons between other markers
  std::bitset<kEffortNames.size()> takes_effort = ~0ULL;
  bool has_effort_levels = false;

  bool is_chatml = false;
  bool is_llama3 = false;
  std::optional<TokenId> end_token;  // of an answer
  std::vector<TokenId> turn_openers;
};

// Fails if the template does not write a plain question and its answer. `stop_tokens` are those
// that are known without it.
Result<TemplateTraits> probe_template(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      const std::vector<TokenId>& stop_tokens);

}  // namespace varve::chat

// Gives a conversation to a chat template in the form that transformers does, after reshaping
// whatever the template would drop or reject.
#pragma once

#include "server/chat/template_traits.h"
#include "server/jinja/template.h"

namespace varve::chat {

struct ChatTemplate {
  jinja::Template program;
  std::string bos_token;
  std::string eos_token;
};

enum class Reshaping {
  as_needed,  // only what the traits call for
  // The others are for further tries after the template has raised an error.
  strict,  // one system message at most, then a user's, and no two users or assistants in a row
  tools_as_text,  // the same, and varve describes the tools, on whose schemas the template may fail
};

// Throws Failure. Each picture is written with one pad.
jinja::Text write_prompt(const ChatTemplate& chat_template, const TemplateTraits& traits,
                         const Conversation& conversation, Reshaping reshaping, Budget& budget);

}  // namespace varve::chat

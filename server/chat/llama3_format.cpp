// Llama 3, 3.1 and 3.2. The fixed sentences are the templates' own.

#include "server/chat/format.h"
#include "server/chat/json_text.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

constexpr std::string_view kEndOfTurn = "<|eot_id|>";

// The templates' fallback, which unlike today's date keeps a cached prefix valid past midnight.
constexpr std::string_view kDates =
    "Cutting Knowledge Date: December 2023\nToday Date: 26 Jul 2024\n\n";
constexpr std::string_view kToolsOpening =
    "Given the following functions, please respond with a JSON for a function call with its proper "
    "arguments that best answers the given prompt.\n\nRespond in the format {\"name\": function "
    "name, \"parameters\": dictionary of argument name and its value}.Do not use variables.\n\n";

Script& open(Script& script, std::string_view role) {
  const bool first = script.turns().empty();
  script.begin_turn().markup(first ? "<|begin_of_text|>" : "");
  return script.markup("<|start_header_id|>").text(role).markup("<|end_header_id|>\n\n");
}

void write_message(const Message& message, Script& script) {
  if (message.role == Role::tool) {
    open(script, "ipython").text(quote_json(message.text)).markup(kEndOfTurn);
  } else if (message.tool_calls.empty()) {
    const std::string_view role = message.role == Role::system ? "system"
                                  : message.role == Role::user ? "user"
                                                               : "assistant";
    open(script, role).text(trim(message.text)).markup(kEndOfTurn);
  }
  // A turn holds one call and nothing else.
  for (const ToolCall& call : message.tool_calls) {
    open(script, "assistant").text(R"({"name": ")").text(call.name).text(R"(", "parameters": )");
    script.text(arguments_json(call)).text("}").markup(kEndOfTurn);
  }
}

class Llama3Format final : public Format {
 public:
  explicit Llama3Format(bool dated) : dated_(dated) {}

  std::string_view name() const override { return "llama3"; }
  std::vector<std::string_view> turn_markers() const override {
    return {"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", kEndOfTurn};
  }
  std::string_view turn_ending() const override { return kEndOfTurn; }

  void write(const Conversation& conversation, Script& script) const override {
    auto next = conversation.messages.begin();
    const auto take_text = [&](Role role) {
      const bool there = next != conversation.messages.end() && next->role == role;
      return there ? trim((next++)->text) : "";
    };
    const bool has_tools = !conversation.tools.empty();
    if (dated_ || has_tools) {
      open(script, "system").text(has_tools ? "Environment: ipython\n" : "").text(kDates);
      script.text(take_text(Role::system)).markup(kEndOfTurn);
    }
    if (has_tools) {
      open(script, "user").text(kToolsOpening);
      for (const Tool& tool : conversation.tools) script.text(tool_json(tool, 4)).text("\n\n");
      script.text(take_text(Role::user)).markup(kEndOfTurn);
    }
    for (; next != conversation.messages.end(); ++next) write_message(*next, script);
    open(script, "assistant");
  }

  AnswerSyntax answer_syntax(const Conversation& /*conversation*/) const override {
    return {.calls = CallSyntax::bare_json};
  }

  wire::Sampling default_sampling(const Conversation& /*conversation*/) const override {
    return {.temperature = 0.6F, .top_p = 0.9F};
  }

 private:
  bool dated_;  // from 3.1 on, there is always a system turn, which starts with the dates
};

}  // namespace

std::unique_ptr<Format> make_llama3_format(std::string_view chat_template) {
  return std::make_unique<Llama3Format>(contains(chat_template, "Cutting Knowledge Date"));
}

}  // namespace varve::chat

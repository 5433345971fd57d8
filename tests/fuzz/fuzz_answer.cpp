// The first byte chooses the syntax, and the rest is what a model writes.

#include "engine/protocol/text.h"
#include "engine/seam/status.h"
#include "server/chat/answer_reader.h"
#include "server/chat/json_text.h"
#include "tests/fuzz/fuzzer.h"

namespace varve::chat {
namespace {

std::string read(uint8_t choice, std::string_view text, size_t piece_bytes) {
  AnswerReader reader({static_cast<Reasoning>(choice % 3), static_cast<CallSyntax>(choice / 3 % 4)},
                      {{"f", "", R"({"properties": {"s": {"type": "string"}, "l": {"type": "array"},
                                     "n": {"type": ["integer", "string"]}}})"}});
  reader.stop_at({"STOP"});
  for (size_t at = 0; at < text.size(); at += piece_bytes)
    reader.feed(text.substr(at, piece_bytes));
  reader.finish(choice / 12 % 2 == 0);
  std::string reasoning;
  std::string answer;
  for (const OutputEvent& event : reader.take_events()) {
    if (const auto* delta = std::get_if<ReasoningDelta>(&event)) reasoning += delta->text;
    if (const auto* delta = std::get_if<TextDelta>(&event)) answer += delta->text;
    if (const auto* call = std::get_if<ToolCall>(&event)) {
      VARVE_CHECK(json_object(call->arguments).has_value());
      answer += call->name + call->arguments;
    }
  }
  return quote_json(reasoning) + answer;
}

}  // namespace
}  // namespace varve::chat

void varve::fuzz(std::string_view input) {
  if (input.empty()) return;
  const std::string whole = chat::read(input[0], input.substr(1), input.size());
  VARVE_CHECK(whole == chat::read(input[0], input.substr(1), 1) && whole == repair_utf8(whole));
}

// Properties of the answer reader, on texts that are made of markers more than of anything else.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <sstream>

#include "server/chat/answer_reader.h"
#include "server/chat/json_text.h"
#include "tests/support/property.h"

namespace varve::chat {
namespace {

constexpr auto kPieces =
    std::to_array<std::string_view>({"a",
                                     "\n",
                                     " ",
                                     "\"",
                                     "'",
                                     "\\",
                                     "`",
                                     "```",
                                     "\n```\n",
                                     "<",
                                     "}",
                                     "]",
                                     "{",
                                     "7",
                                     "null",
                                     "é",
                                     "\r",
                                     "<think>",
                                     "</think>",
                                     "<tool_call>",
                                     "</tool_call>",
                                     "<|tool_call|>",
                                     "<function=f>",
                                     "</function>",
                                     "<parameter=a>",
                                     "<parameter=b>",
                                     "<parameter=other>",
                                     "</parameter>",
                                     "\n<tool_call>\n<function=f>\n<parameter=a>\n",
                                     "</parameter></function></tool_call>",
                                     R"({"name": "f", "arguments": {}})"});

size_t draw_below(size_t end) { return draw(0, static_cast<int32_t>(end) - 1); }

std::string draw_text(size_t most_pieces) {
  std::string text;
  for (size_t count = draw_below(most_pieces + 1); count > 0; --count)
    text += kPieces[draw_below(kPieces.size())];
  return text;
}

// Such a line is the one thing that a value in XML cannot hold.
bool has_closing_line(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    const std::string_view tag = trim(line);
    if (tag == "</parameter>" || tag == "</function>" || tag == "</tool_call>") return true;
  }
  return false;
}

std::string draw_value(CallSyntax syntax) {
  std::string text = draw_text(8);
  while (syntax == CallSyntax::tagged_xml && has_closing_line(text)) text = draw_text(8);
  return text;
}

Message read_in_pieces(AnswerSyntax syntax, std::string_view text, bool by_model,
                       size_t piece_bytes) {
  AnswerReader reader(syntax, {{"f", "", R"({"properties": {"a": {"type": "string"},
      "b": {"type": "string"}, "n": {"type": "number"}, "list": {"type": "array"}}})"}});
  for (size_t at = 0; at < text.size(); at += piece_bytes)
    reader.feed(text.substr(at, piece_bytes));
  reader.finish(by_model);
  Message message;
  for (const OutputEvent& event : reader.take_events()) {
    if (const auto* delta = std::get_if<ReasoningDelta>(&event)) message.reasoning += delta->text;
    if (const auto* delta = std::get_if<TextDelta>(&event)) message.text += delta->text;
    if (const auto* call = std::get_if<ToolCall>(&event)) message.tool_calls.push_back(*call);
  }
  return message;
}

std::string shown(const Message& message) {
  std::string text = quote_json(message.reasoning) + quote_json(message.text);
  for (const ToolCall& call : message.tool_calls) text += call.name + call.arguments;
  return text;
}

void require_same(const Message& actual, const Message& expected) {
  require(shown(actual) == shown(expected), shown(actual) + " is not " + shown(expected));
}

// Adds the call to `meant`, and returns how the model writes it.
std::string draw_call(CallSyntax syntax, Message& meant) {
  const std::string a = draw_value(syntax);
  const std::string b = draw_value(syntax);
  const std::string list = "[" + quote_json(draw_text(3)) + "]";
  const std::string number = fmt::format("{}.50", draw_below(1000));
  const std::string arguments = fmt::format(R"({{"a": {}, "n": {}, "list": {}, "b": {}}})",
                                            quote_json(a), number, list, quote_json(b));
  meant.tool_calls.push_back({"", "f", arguments});
  std::string json = R"({"name": "f", "arguments": )" + arguments + "}";
  if (syntax == CallSyntax::tagged_json) return "<tool_call>\n" + json + "\n</tool_call>";
  if (syntax != CallSyntax::tagged_xml) return json;
  std::string xml = "<tool_call>\n<function=f>\n";
  for (const auto& [key, value] : {std::pair{"a", a}, {"n", number}, {"list", list}, {"b", b}}) {
    xml += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
  }
  return xml + "</function>\n</tool_call>";
}

TEST(AnswerProperties, AnyValuesComeBackEqual) {
  check_property(3000, [] {
    const AnswerSyntax syntax{static_cast<Reasoning>(draw_below(3)),
                              static_cast<CallSyntax>(draw_below(4))};
    const bool is_list = syntax.calls == CallSyntax::json_list;
    Message meant;
    std::string text;
    if (syntax.reasoning != Reasoning::none) {
      meant.reasoning = "So.";
      text =
          syntax.reasoning == Reasoning::open ? "So.\n</think>\n\n" : "<think>\nSo.\n</think>\n\n";
    }
    if (syntax.calls != CallSyntax::bare_json && draw_below(2) == 1)
      text += (meant.text = "Look.") + "\n\n";
    text += (is_list ? "<|tool_call|>[" : "") + draw_call(syntax.calls, meant);
    for (size_t more = draw_below(3); more > 0; --more)
      text += (is_list ? ", " : "\n") + draw_call(syntax.calls, meant);
    if (is_list) text += "]";
    note([&] { return quote_json(text); });
    require_same(read_in_pieces(syntax, text, true, 1 + draw_below(40)), meant);

    // Wherever a limit cuts it, only whole calls are handed out.
    const Message cut = read_in_pieces(syntax, text.substr(0, draw_below(text.size())), false, 5);
    require(std::ranges::mismatch(cut.tool_calls, meant.tool_calls).in1 == cut.tool_calls.end(),
            "a cut answer has a call that was not meant");
  });
}

TEST(AnswerProperties, NothingDependsOnHowTheTextIsDivided) {
  check_property(5000, [] {
    const AnswerSyntax syntax{static_cast<Reasoning>(draw_below(3)),
                              static_cast<CallSyntax>(draw_below(4))};
    const std::string text = draw_text(30);
    const bool by_model = draw_below(2) == 1;
    note([&] { return quote_json(text); });
    require_same(read_in_pieces(syntax, text, by_model, 1 + draw_below(4)),
                 read_in_pieces(syntax, text, by_model, text.size() + 1));
  });
}

}  // namespace
}  // namespace varve::chat

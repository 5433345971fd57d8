#include <fmt/core.h>
#include <gmock/gmock.h>

#include "engine/runtime/random.h"
#include "server/chat/answer_reader.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

std::vector<Tool> tools() {
  return {{"f", "", R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
            "b": {"type": "boolean"}, "l": {"type": "array"},
            "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}}})"}};
}

// As "R[reasoning]T[text]C[name arguments]", with neighbours of one kind joined.
std::string read(AnswerSyntax syntax, std::string_view text, bool by_model, size_t piece_bytes) {
  AnswerReader reader(syntax, tools());
  for (size_t at = 0; at < text.size(); at += piece_bytes)
    reader.feed(text.substr(at, piece_bytes));
  reader.finish(by_model);
  std::string joined;
  size_t last_kind = std::variant_npos;
  for (const OutputEvent& event : reader.take_events()) {
    if (const auto* call = std::get_if<ToolCall>(&event)) {
      joined += "C[" + call->name + " " + call->arguments + "]";
    } else {
      const bool is_text = std::holds_alternative<TextDelta>(event);
      const std::string& delta =
          is_text ? std::get<TextDelta>(event).text : std::get<ReasoningDelta>(event).text;
      EXPECT_NE(delta, "");
      if (event.index() == last_kind) {
        joined.pop_back();
      } else {
        joined += is_text ? "T[" : "R[";
      }
      joined += delta + "]";
    }
    last_kind = event.index();
  }
  return joined;
}

struct Case {
  std::string_view text;
  std::string_view expected;
  bool by_model = true;
};

void check(AnswerSyntax syntax, const std::vector<Case>& cases) {
  for (const auto& [text, expected, by_model] : cases) {
    for (const size_t piece_bytes : {1, 2, 5, 1000}) {
      EXPECT_EQ(read(syntax, text, by_model, piece_bytes), expected)
          << text << " by " << piece_bytes;
    }
  }
}

TEST(AnswerReader, SeparatesReasoning) {
  check({Reasoning::optional}, {{"<think>\na\n\nb\n</think>\n\nc \n", "R[a\n\nb]T[c \n]"},
                                {"\n<think>\n\n</think>\n\nc", "T[c]"},
                                {" plain <think>a</think>", "T[ plain <think>a</think>]"},
                                {"<thi", "T[<thi]"},
                                {"<think>a</thi", "R[a</thi]", false}});
  check({Reasoning::open}, {{"a\n</think>\n\nb</think>", "R[a]T[b</think>]"}, {"a", "R[a]"}});
  check({Reasoning::none}, {{"<think>a</think> ", "T[<think>a</think> ]"}});
}

TEST(AnswerReader, ReadsAndRepairsJsonCalls) {
  check(
      {},
      {
          {"a\n<tool_call>\n{\"name\": \"f\", \"arguments\": "
           "{\"z\":1,\"a\":\"\\u00e9\"}}\n</tool_call>\n"
           "<tool_call>{\"name\":\"g\"}</tool_call>\n",
           R"(T[a]C[f {"z": 1, "a": "é"}]C[g {}])"},
          {R"(<tool_call>{"name": "f", "arguments": {"s": "</tool_call>"}}</tool_call> b)",
           R"(C[f {"s": "</tool_call>"}]T[b])"},
          {"<tool_call>{\"name\": \"f\", \"arguments\": {\"s\": \"a\nb\\d\"}}</tool_call>",
           R"(C[f {"s": "a\nb\\d"}])"},
          {"<tool_call>{'name': 'f', 'arguments': {'b': True, 'l': [None, "
           "'it\\'s',],}}</tool_call>",
           R"(C[f {"b": true, "l": [null, "it's"]}])"},
          {R"(<tool_call>{"name": "f", "arguments": {"n": 1}</tool_call>)", R"(C[f {"n": 1}])"},
          {R"(<tool_call>{"name": "f", "arguments": {"n": 1}}}</tool_call>)", R"(C[f {"n": 1}])"},
          {R"(<tool_call>{"name": "f", "arguments": "{\"n\":1}"}</tool_call>)", R"(C[f {"n": 1}])"},
          {R"(<tool_call>[{"name": "f", "parameters": {}}, {"name": "g"}]</tool_call>)",
           "C[f {}]C[g {}]"},
          {"<tool_call>```json\n{\"name\": \"f\"}\n```</tool_call>", "C[f {}]"},
          {R"(<tool_call>{"name": "f", "arguments": {"n": 1}})", R"(C[f {"n": 1}])"},
          {"<tool_call>no idea</tool_call>!", "T[<tool_call>no idea</tool_call>!]"},
      });
}

TEST(AnswerReader, ReadsAndRepairsXmlCalls) {
  const auto call = [](std::string_view body) {
    return fmt::format("<tool_call>\n<function=f>\n{}</tool_call>", body);
  };
  check(
      {.calls = CallSyntax::tagged_xml},
      {
          {call("<parameter=s>\n 7\n\n</parameter>\n<parameter=n>\n7\n</parameter>\n</function>\n"),
           R"(C[f {"s": " 7\n", "n": 7}])"},
          {call("<parameter=b>\nTrue\n</parameter><parameter=l>['a']</parameter>"
                "<parameter=o>null</parameter><parameter=x>[1]</parameter></function>"),
           R"(C[f {"b": true, "l": ["a"], "o": null, "x": [1]}])"},
          {call("<parameter=n>many</parameter><parameter=o>1</parameter></function>"),
           R"(C[f {"n": "many", "o": "1"}])"},
          {call("<parameter=s>\na</tool_call></parameter>b\n</parameter>\n</function>"),
           R"(C[f {"s": "a</tool_call></parameter>b"}])"},
          {call("<parameter=s>\na\n<parameter=n>\n1\n</function>\n"), R"(C[f {"s": "a", "n": 1}])"},
          {call("<parameter=s>\na\n</parameter>\n"), R"(C[f {"s": "a"}])"},
          {call("<parameter=s>\na\n"), R"(C[f {"s": "a"}])"},
          {"<tool_call><function=f></function>", "C[f {}]"},
          {R"(<tool_call>{"name": "f"}</tool_call>)", "C[f {}]"},
      });
}

TEST(AnswerReader, HandsOutNoUnfinishedCall) {
  check({}, {{R"(a<tool_call>{"name": "f", "arguments": {}})", "T[a]", false},
             {R"(<tool_call>{"name": "f"}</tool_call><tool_call>{"na)", "C[f {}]", false},
             {R"(<tool_call>{"name": "f", "arguments": {"n": 1)",
              R"(T[<tool_call>{"name": "f", "arguments": {"n": 1])"},
             {"<tool_call><function=f><parameter=s>rm -r /",
              "T[<tool_call><function=f><parameter=s>rm -r /]"}});
}

TEST(AnswerReader, ArgumentsThatNestTooDeeplyAreText) {
  for (const size_t depth : {kMaxArgumentDepth, kMaxArgumentDepth + 1, 20'000}) {
    const std::string list = std::string(depth - 1, '[') + std::string(depth - 1, ']');
    const std::string arguments = R"({"l": )" + list + "}";
    for (const std::string& body : {R"({"name": "f", "arguments": )" + arguments + "}",
                                    "<function=f><parameter=l>" + list + "</function>"}) {
      const std::string text = "<tool_call>" + body + "</tool_call>";
      EXPECT_EQ(read({}, text, true, 1000),
                depth == kMaxArgumentDepth ? "C[f " + arguments + "]" : "T[" + text + "]");
    }
  }
}

TEST(AnswerReader, TakesACallInReasoningOnlyIfTheAnswerEndsWithIt) {
  check({Reasoning::open}, {{"a\n<tool_call><function=f></function></tool_call>\n", "R[a]C[f {}]"},
                            {"a<tool_call><function=f></function></tool_call></think>b",
                             "R[a<tool_call><function=f></function></tool_call>]T[b]"},
                            {"a<tool_call><function=f></function></tool_call>",
                             "R[a<tool_call><function=f></function></tool_call>]", false},
                            {"a<tool_call> is a tag", "R[a<tool_call> is a tag]"}});
}

TEST(AnswerReader, ReadsBareCalls) {
  check({.calls = CallSyntax::bare_json},
        {{R"({"name": "f", "parameters": {"n": 1}})", R"(C[f {"n": 1}])"},
         {R"({"name": "Ann", "age": 3})", R"(T[{"name": "Ann", "age": 3}])"},
         {R"({"name": "f", "para)", "", false},
         {R"({"a": 1})", R"(T[{"a": 1}])"}});
}

TEST(AnswerReader, ReadsListsOfCalls) {
  check({.calls = CallSyntax::json_list},
        {{R"(<|tool_call|>[{"name": "f", "arguments": {"n": 1}}, {"arguments": {}, "name": "f"}])",
          R"(C[f {"n": 1}]C[f {}])"},
         {R"(<|tool_call|>[{"name": "f", "arguments": {"n": 1)", "", false}});
}

TEST(AnswerReader, DoesNotDependOnChunking) {
  const std::vector<std::string_view> pieces = {"<think>",
                                                "</think>",
                                                "<tool_call>",
                                                "</tool_call>",
                                                "<function=f>",
                                                "</function>",
                                                "<parameter=s>",
                                                "</parameter>",
                                                R"({"name": "f"})",
                                                "\"",
                                                "<",
                                                "</t",
                                                " ",
                                                "\n",
                                                "a"};
  Random random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (auto count = random.below(12); count > 0; --count)
      text += pieces[random.below(pieces.size())];
    const AnswerSyntax syntax{static_cast<Reasoning>(round % 3),
                              static_cast<CallSyntax>(round / 3 % 3)};
    const bool by_model = round % 2 == 0;
    ASSERT_EQ(read(syntax, text, by_model, 1 + random.below(4)), read(syntax, text, by_model, 1000))
        << text;
  }
}

// The expected values are Python's, with errors="replace".
TEST(Utf8, ReplacesWhatIsInvalid) {
  EXPECT_EQ(repair_utf8("a\xE6\xAD\xAA🙂"), "a歪🙂");
  EXPECT_EQ(repair_utf8("\xE6'\xE6\xAD"), "�'�");
  EXPECT_EQ(repair_utf8("\xC0\x80\xED\xA0\x80\xF4\x90\xFF"), "��������");
  Utf8Repair repair;
  EXPECT_EQ(repair.feed("\xE6\xAD"), "");
  EXPECT_EQ(repair.feed("\xAA"), "歪");
}

}  // namespace
}  // namespace varve::chat

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "server/chat/answer_reader.h"
#include "server/chat/json_text.h"
#include "server/chat/tool_schemas.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

std::vector<Tool> tools() {
  return {{"f", "", R"({"properties": {"s": {"type": "string"}, "n": {"type": "integer"},
            "b": {"type": "boolean"}, "l": {"type": "array"},
            "o": {"anyOf": [{"type": "string"}, {"type": "null"}]}}})"}};
}

// As "R[reasoning]T[text]C[name arguments]", with neighbours of one kind joined.
std::string read(AnswerSyntax syntax, std::string_view text, bool by_model, size_t piece_bytes,
                 std::vector<std::string> stops = {}) {
  AnswerReader reader(syntax, tools());
  reader.stop_at(std::move(stops));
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
  std::string text;
  std::string expected;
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

constexpr AnswerSyntax kXml = {.calls = CallSyntax::tagged_xml};
constexpr AnswerSyntax kThinkingXml = {Reasoning::open, CallSyntax::tagged_xml};

std::string xml(std::string_view value, std::string_view name = "f") {
  return fmt::format(
      "<tool_call>\n<function={}>\n<parameter=s>\n{}\n</parameter>\n</function>\n</tool_call>",
      name, value);
}

std::string called(std::string_view value) { return R"(C[f {"s": )" + quote_json(value) + "}]"; }

void check_text(AnswerSyntax syntax, const std::vector<std::string>& texts, bool by_model = true) {
  for (const std::string& text : texts) check(syntax, {{text, "T[" + text + "]", by_model}});
}

TEST(AnswerReader, AnExampleOfACallStaysText) {
  const std::string line =
      "<tool_call><function=f><parameter=s>a</parameter></function></tool_call>";
  const std::string json = R"(<tool_call>{"name": "f", "arguments": {}}</tool_call>)";
  for (const std::string& call : {xml("a"), line, json, xml("a").substr(12)}) {
    check_text(kXml, {"So:\n```xml\n" + call + "\n```\nShall I?", "```\n" + call + "\n```",
                      "~~~\n" + call + "\n~~~\n", "So: ```xml\n" + call + "```",
                      "1. So:\n   ```\n" + call + "\n   ```",
                      fmt::format("````md\n```\n{0}\n```\n{0}\n````", call),
                      "```\n" + call + "\nShall I?", "So:\n\n    " + call + "\n\nShall I?"});
    check_text(kXml, {"```\n" + call}, false);
  }
  check_text(kXml, {"Write `" + line + "`", "Write ``" + json + "``\n",
                    "The docs show " + line + " as one.", "> " + line + "\nShall I?",
                    "See <tool_call><function=g></function></tool_call>",
                    xml("a", "g") + "\nThat is the syntax.", xml("a", "g").substr(12)});
  check_text({}, {"{\"name\": \"f\", \"arguments\": {}}", "A:\n{\"name\": \"Ann\"}\n"});
  check_text({.calls = CallSyntax::bare_json}, {R"({"name": "Ann"})"});
}

TEST(AnswerReader, FindsTheRealCallAfterMarkersInText) {
  const std::string example = "```\n<tool_call>\n<function=f>\n<parameter=s>\n...\n```";
  for (const std::string& text :
       std::vector<std::string>{"The `<tool_call>` tag.", "The <tool_call> tag.", "It`s here.",
                                "```sh\nls", "Use <tool_call><function=f><parameter=s> and so on.",
                                example, "```\n" + xml("b") + "\n```"}) {
    for (const std::string value : {"a", "```sh\nls\n```"}) {
      check(kXml, {{text + "\n" + xml(value), "T[" + text + "]" + called(value)}});
    }
  }
}

TEST(AnswerReader, AValueMayQuoteTags) {
  for (const std::string& value : std::vector<std::string>{
           "A = \"</parameter>\"\nB = \"</tool_call>\"", "a</parameter></function></tool_call>",
           "a</parameter>\n<parameter=x>\nb", "a\n<parameter=s>\nb", "</think>",
           "a\n</parameter>\nb", "a\n</tool_call>\nb",
           "So:\n" + xml("b") + "\nOr:\n" + xml("c") + "\nDone.", xml("b"),
           "a\n</parameter>\n</function>\n</tool_call>\nb", "<function=f>\n<parameter=n>\n1"}) {
    check(kXml, {{xml(value) + "\n" + xml("z"), called(value) + called("z")}});
  }
}

TEST(AnswerReader, RepairsSlipsAroundXmlValues) {
  const std::string both = R"(C[f {"s": "a", "n": 1}])";
  const std::string open = "<tool_call>\n<function=f>\n<parameter=s>\na";
  const std::string rest = "<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>";
  check(
      kXml,
      {{"Look.\n\n" + xml("a").substr(12), "T[Look.]" + called("a")},
       {"<function=f>\n<parameter=s>\na\n</parameter>\n</function>\n" + xml("b"),
        called("a") + called("b")},
       {"<tool_call>\n" + xml("a") + "\n</tool_call>", called("a")},
       {open + "\n</parameter>\n</function>\n</function>\n</tool_call>", called("a")},
       {open + "\n</parameter>\n</function>\n" + xml("b"), called("a") + called("b")},
       {open + "</parameter>\n</function>\n</tool_call>\n" + xml("b"), called("a") + called("b")},
       {open + "</parameter></function></tool_call>", called("a")},
       {open + "\n</parameter>\n</parameter>\n" + rest, both},
       {open + "</parameter>\n" + rest, both},
       {open + "\n" + rest, both},
       {open + "\n  </parameter>\n  " + rest, both},
       {"<tool_call>\n<function name=\"f\">\n<parameter name='s'>\na\n</parameter>\n" + rest, both},
       {"<tool_call>\n<function=f\n<parameter=s\na\n</parameter>\n" + rest, both}});
}

TEST(AnswerReader, RepairsSlipsAroundJson) {
  const std::string json = R"({"name": "f", "arguments": {"s": "a"}})";
  check({}, {{"Look.\n" + json + "\n</tool_call>", "T[Look.]" + called("a")},
             {"<tool_call>\n" + json + "\n<tool_call>\n" + json + "\n</tool_call>",
              called("a") + called("a")},
             {"<tool_call>\n" + json + "\n" + json + "\n</tool_call>", called("a") + called("a")},
             {R"(<tool_call>{"name": "f", "arguments": {"s": "C:\users"}}</tool_call>)",
              called("C:\\users")},
             {R"(<tool_call>{'name': 'f', 'arguments': {'s': '"</tool_call>'}}</tool_call>)",
              called("\"</tool_call>")}});
  check({}, {{"{\"name\": it's}\n<tool_call>" + json + "</tool_call>",
              "T[{\"name\": it's}]" + called("a")}});
  check({.calls = CallSyntax::json_list}, {{"<tool_call>[" + json, called("a")}});
  check({.calls = CallSyntax::bare_json}, {{json + "; " + json, called("a") + called("a")}});
  check_text({}, {R"(<tool_call>{"name": "f", "arguments": {"s": "a"}, "n": 1}}</tool_call>)"});
}

TEST(AnswerReader, HandsOutNoCallThatWasCutInsideAValue) {
  const std::string open = "<tool_call>\n<function=f>\n<parameter=s>\n";
  for (const std::string& value : std::vector<std::string>{
           "a", "A = '</tool_call>", "A = '</function>", "a</parameter>", "a\n</parameter>\n",
           "a</parameter></function></tool_call>' b", "So:\n" + xml("b") + "\nOr"}) {
    check_text(kXml, {open + value});
    check(kXml, {{open + value, "", false}});
  }
  check_text({}, {R"(<tool_call>{"name": "f", "arguments": {"s": "a}}</tool_call>)"});
}

TEST(AnswerReader, AQuotedMarkerDoesNotEndTheReasoning) {
  for (const std::string& reasoning : std::vector<std::string>{
           "On `</think>` here.", "On ``a`</think>`` here.", "```\n</think>\n\nb\n```\nOK.",
           "On \"</think>\" here.", "The </think> tag.", "It`s here.", "```py\nsplit('</think>')",
           "A.\n" + xml("</think>\n") + "\nNo.", "<tool_call>\n<function=f>\n<parameter=s>\nNo."}) {
    for (const std::string end : {"</think>\n\n", "\n</think>\n\n"}) {
      check(kThinkingXml,
            {{reasoning + end + "```c\nb\n```", "R[" + reasoning + "]T[```c\nb\n```]"},
             {reasoning + end + xml("a"), "R[" + reasoning + "]" + called("a")}});
    }
  }
  check(kThinkingXml,
        {{"a </think> b", "R[a]T[b]"}, {"```\n</think>\nb\n```", "R[```\n</think>\nb\n```]"}});
}

TEST(AnswerReader, TakesACallAtTheEndOfReasoningIfTheTurnHasNothingElse) {
  check(kThinkingXml,
        {{"a\n" + xml("b") + "\n</think>\n\n", "R[a]" + called("b")},
         {"a\n" + xml("</think>"), "R[a]" + called("</think>")},
         {"a\n" + xml("b") + "\n</think>\n\n" + xml("c"), "R[a\n" + xml("b") + "]" + called("c")},
         {xml("b") + "\nNo.</think>", "R[" + xml("b") + "\nNo.]"}});
}

TEST(AnswerReader, StopStringsApplyToTheAnswer) {
  const auto stopped = [](std::string stop, const std::string& text) {
    return read(kThinkingXml, text, false, 1, {std::move(stop)});
  };
  EXPECT_EQ(stopped("End", "End?</think>\n\n42 End"), "R[End?]T[42 ]");
  EXPECT_EQ(stopped("\n", "a\n</think>\n\n42\n"), "R[a]T[42]");
  EXPECT_EQ(stopped("End", "</think>" + xml("a End") + "\nSo End"), called("a End") + "T[So ]");
  for (const char* stop : {"</tool_call>", "\n"}) {
    EXPECT_EQ(stopped(stop, "</think>" + xml("a") + "\n" + xml("b")), called("a"));
  }
  EXPECT_EQ(stopped("<tool_call>", "</think>a\n" + xml("a")), "T[a\n]");
  EXPECT_EQ(stopped("End", "</think>```\n" + xml("End")),
            "T[```\n<tool_call>\n<function=f>\n<parameter=s>\n]");
}

TEST(AnswerReader, AStopStringCutsNoCallInJson) {
  const auto stopped = [](CallSyntax syntax, const std::string& text) {
    return read({.calls = syntax}, text, true, 1, {"End"});
  };
  const std::string json = R"({"name": "f", "arguments": {"s": "\"}}] End"}})";
  const std::string call = called("\"}}] End");
  EXPECT_EQ(stopped(CallSyntax::tagged_json, "<tool_call>" + json + "</tool_call>End a"), call);
  EXPECT_EQ(stopped(CallSyntax::json_list, "<|tool_call|>[" + json + "]End a"), call);
  EXPECT_EQ(stopped(CallSyntax::bare_json, json + "End a"), call);
  EXPECT_EQ(stopped(CallSyntax::tagged_json, R"({"name": "Ann", "a": "End"})"),
            R"(T[{"name": "Ann", "a": "])");
}

TEST(AnswerReader, AnExampleStaysTextWhereTheCodesEndIsUnsure) {
  const std::string line =
      "<tool_call><function=f><parameter=s>a</parameter></function></tool_call>";
  check_text(kXml, {"So:\n> " + line, "So:\n\n    " + line});
  for (const std::string start : {"Write `", "```md\n```sh\nls\n```", "```py\n# ends in ```"}) {
    check_text(kXml, {start + "\n" + xml("a") + "\nmore\n```"});
    check(kXml, {{start + "\n" + xml("`a`") + "\n" + xml("`b`"),
                  "T[" + start + "]" + called("`a`") + called("`b`")},
                 {start + "\n" + xml("a") + "\nb", "T[" + start + "]" + called("a") + "T[\nb]"}});
  }
  check(kXml, {{"So:\n    " + xml("a"), "T[So:]" + called("a")}});
}

TEST(AnswerReader, AFenceLeftOpenInReasoningHoldsBackNoLongAnswer) {
  const std::string start = "```\na\n</think>\n\n";
  check(kThinkingXml, {{start + "b", "R[```\na]T[b]", false}});
  AnswerReader reader(kThinkingXml, tools());
  reader.feed(start + std::string(2000, 'b'));
  EXPECT_FALSE(reader.in_reasoning());
}

TEST(AnswerReader, RepairsChangeNoValue) {
  const auto json = [](const std::string& text) {
    return R"(<tool_call>{"name": "f", "arguments": {"s": ")" + text + R"("}}</tool_call>)";
  };
  check({}, {{json(R"(cd C:\dir\new\table a\nb)"), called("cd C:\\dir\\new\\table a\nb")},
             {json(R"(\bword\d\n)"), called("\\bword\\d\n")},
             {json(R"(if a:\n\tb \d)"), called("if a:\n\tb \\d")}});
  check(kXml, {{"<tool_call>\r\n<function=f>\r\n<parameter=s>\r\na\r\n</parameter>\r\n"
                "</function>\r\n</tool_call>",
                called("a")}});
}

TEST(AnswerReader, StreamsTheTextAfterAnExample) {
  AnswerReader reader(kXml, tools());
  for (const char byte : "```\n" + xml("a") + "\n```\nShall I?") reader.feed({&byte, 1});
  EXPECT_EQ(std::get<TextDelta>(reader.take_events().back()).text, "?");
}

// With a pass through the rest for each marker, these would take hours.
TEST(AnswerReader, ReadsMegabytesOfMarkers) {
  for (const std::string piece :
       {"<tool_call>", " <tool_call><function=f><parameter=s>", "<function=f></function>\n",
        "`</think>", "```a\n<tool_call>{\"",
        "<tool_call>\n<function=f>\n<parameter=s>\na</parameter></function></tool_call>\n", " ",
        "</parameter>\n"}) {
    std::string text = piece[0] == ' ' ? "" : "<tool_call>\n<function=f>\n<parameter=s>\n";
    while (text.size() < 1'000'000) text += piece;
    for (const AnswerSyntax syntax : {kXml, kThinkingXml}) {
      EXPECT_NE(read(syntax, text + "!", true, 7), "");
    }
  }
}

TEST(AnswerReader, ACallThatBreaksAStrictSchemaIsText) {
  const auto is_call = [](const std::string& text) {
    const std::string schema = R"({"properties": {"s": {"enum": ["a"]}}})";
    AnswerReader reader(kXml, {{"f", "", schema, schema}});
    reader.feed(text);
    reader.finish(true);
    return std::holds_alternative<ToolCall>(reader.take_events().back());
  };
  EXPECT_TRUE(is_call(xml("a")));
  EXPECT_FALSE(is_call(xml("b")));
  EXPECT_FALSE(is_call(xml("a", "g")));
  EXPECT_FALSE(is_call(R"(<tool_call>{"name": "f", "arguments": {"s": 1}}</tool_call>)"));
}

std::string typed(const std::string& schema, std::string_view text) {
  return ToolSchemas({{"f", "", schema}}).typed("f", {{"x", text}});
}

TEST(ToolSchemas, TypeAnArgumentByAllThatTheSchemaSays) {
  const auto rows = std::to_array<std::array<std::string, 3>>({
      {R"({"$ref": "#/$defs/n"})", "25", "25"},
      {R"({"$ref": "#/$defs/s"})", R"({"a": 1})", R"("{\"a\": 1}")"},
      {R"({"allOf": [{"$ref": "#/$defs/s"}, {"minLength": 1}]})", "3.10", R"("3.10")"},
      {R"({"anyOf": [{"anyOf": [{"type": "integer"}]}, {"type": "null"}]})", "7", "7"},
      {R"({"const": "7"})", "7", R"("7")"},
      {R"({"enum": [1, "2"]})", "2", R"("2")"},
      {R"({"type": ["integer", "string"]})", "3.10", R"("3.10")"},
      {R"({"type": ["integer", "string"]})", "5}", R"("5}")"},
      {R"({"type": ["integer", "string"]})", " 5", R"(" 5")"},
      {R"({"type": ["integer", "string"], "maximum": 9})", "10", R"("10")"},
      {R"({"type": "integer", "maximum": 9})", "10", "10"},
      {R"({"type": "number"})", "12345678901234567890.10", "12345678901234567890.10"},
      {R"({"type": "string"})", "null", R"("null")"},
      {R"({"type": "string", "nullable": true})", "null", "null"},
      {R"({"const": true})", "False", "false"},
      {R"({"$ref": "#/nowhere"})", "[1]", "[1]"},
  });
  for (const auto& [schema, text, expected] : rows) {
    const std::string definitions =
        R"("$defs": {"n": {"type": "integer"}, "s": {"type": "string"}})";
    for (const char* root :
         {R"({{"properties": {{"x": {}}}, {}}})", R"({{"additionalProperties": {}, {}}})",
          R"({{"$ref": "#/a", "a": {{"allOf": [{{"properties": {{"x": {}}}}}]}}, {}}})"}) {
      EXPECT_EQ(typed(fmt::format(fmt::runtime(root), schema, definitions), text),
                R"({"x": )" + expected + "}")
          << schema;
    }
  }
}

TEST(ToolSchemas, GoByTheBranchThatTheConstantsChoose) {
  ToolSchemas schemas({{"f", "", R"({"oneOf": [
      {"properties": {"kind": {"const": "a"}, "x": {"type": "string"}}, "required": ["kind"]},
      {"properties": {"kind": {"const": "b"}, "x": {"type": "integer"}}, "required": ["kind"]}]})"}});
  EXPECT_EQ(schemas.typed("f", {{"x", "7"}, {"kind", "a"}}), R"({"x": "7", "kind": "a"})");
  EXPECT_EQ(schemas.typed("f", {{"x", "7"}, {"kind", "b"}}), R"({"x": 7, "kind": "b"})");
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

#include "server/api/chat_completions.h"
#include "tests/support/results.h"

namespace varve::api {
namespace {

Result<GenerationRequest> read(std::string_view body) {
  GenerationRequest request;
  VARVE_TRY(read_json(
      body, [&](const Field& root) { request = chat_completions_dialect()->read(root); }));
  return request;
}

std::string with(std::string_view fields) {
  return fmt::format(R"({{"messages":[{{"role":"user","content":"hi"}}],{}}})", fields);
}

std::string repeated(std::string_view text, size_t count) {
  std::string result;
  while (count-- > 0) result += text;
  return result;
}

TEST(ChatRequest, NamesWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "malformed JSON: parse error at line 1, column 1"},
      {"{\n\"a\": tru}", "line 2, column 9"},
      {"[" + std::string(9000, '\n') + " ?", "line 9001, column 2"},
      {with("\"x\":\"" + std::string(9 << 20, '\xFF') + "\""), "bytes that are not UTF-8"},
      {"[1]", "the JSON must be an object, not an array"},
      {"null", "the JSON must be an object, not null"},
      {"{}", "'messages' is required"},
      {R"({"messages":[]})", "'messages' is empty"},
      {R"({"messages":"hi"})", R"('messages' must be an array, not "hi")"},
      {R"({"messages":[7]})", "'messages[0]' must be an object, not 7"},
      {R"({"messages":[{"role":"bot"}]})", "'messages[0].role' must be system, developer"},
      {R"({"messages":[{"role":"user","content":[{"type":"text","text":1}]}]})",
       "'messages[0].content[0].text' must be a string, not 1"},
      {with(R"("temperature":"hot")"), "'temperature' must be a number from 0 to 100"},
      {with(R"("temperature":1e999)"), "number overflow"},
      {with(R"("top_p":1.5)"), "'top_p' must be a number from 0 to 1, not 1.5"},
      {with(R"("max_tokens":0)"), "'max_tokens' must be a whole number of 1 or more, not 0"},
      {with(R"("seed":1.5)"), "'seed' must be a whole number, not 1.5"},
      {with(R"("stream":"yes")"), "'stream' must be true or false"},
      {with(R"("n":65)"), "'n' must be a whole number from 1 to 64"},
      {with(R"("logit_bias":{"cat":1})"), "'logit_bias.cat' does not name a token id"},
      {with(R"("top_logprobs":21)"), "from 0 to 20"},
      {with(R"("tools":[{"type":"function","function":{}}])"), "'tools[0].function.name' is req"},
      {with("\"stop\":[" + repeated("\"a\",", kMaxStopStrings) + "\"a\"]"), "the limit is 16"},
      {with("\"x\":" + repeated("[", 1'000'000)), "nested more than 64 deep"},
      {with("\"x\":[" + repeated("0,", JsonRules().most_values) + "0]"), "more than 200000 values"},
      {with(repeated("\"x\":0,", JsonRules().most_members) + "\"x\":0"), "more than 4096 keys"},
  };
  for (const auto& [body, message] : cases) {
    EXPECT_TRUE(fails_with(read(body), ErrorCode::invalid_input, message)) << body.substr(0, 99);
  }
}

TEST(ChatRequest, IgnoresWhatItDoesNotKnow) {
  const GenerationRequest request = must(read(with(
      R"("store":false,"stop":null,"max_tokens":-1,"seed":-1,"top_k":40.0,"user":{"a":["[[["]},
         "tools":[{"type":"web_search"},
                  {"type":"function","function":{"name":"f","parameters":{"b":1,"a":2}}}])")));
  EXPECT_FALSE(request.max_tokens || request.sampling.seed);
  EXPECT_EQ(request.sampling.top_k, 40);
  ASSERT_EQ(request.conversation.tools.size(), 1);
  EXPECT_EQ(request.conversation.tools[0].parameters, R"({"b":1,"a":2})");
}

TEST(ChatRequest, PassesOnJsonAsAParserWouldHaveIt) {
  const GenerationRequest request = must(read(with(
      R"("seed":1,"seed":18446744073709551614,"chat_template_kwargs":{"a":1, "b":[{},[],null,true,
         -2,1.50,18446744073709551615,"\u0001\"é"],"a":{"":{}}})")));
  EXPECT_EQ(request.sampling.seed, -2);
  EXPECT_EQ(request.conversation.variables,
            R"({"a":{"":{}},"b":[{},[],null,true,-2,1.5,18446744073709551615,"\u0001\"é"]})");
}

TEST(ChatRequest, ParsingEndsWithItsBudget) {
  const auto parse = [](const std::string& text, Budget& budget) {
    return catch_failure([&] { return read_json(text, [](const Field&) {}, &budget).ok(); });
  };
  Budget small({.steps = 100, .bytes = kMiB});
  EXPECT_TRUE(fails_with(parse(with("\"x\":[" + repeated("0,", 100) + "0]"), small),
                         ErrorCode::timed_out, "more than 100 steps"));
  Budget stopped;
  stopped.stop();
  EXPECT_TRUE(parse("{}", stopped).is(ErrorCode::closed));
}

TEST(ChatRequest, RepairsTextThatAClientCutShort) {
  const std::string body =
      "\xEF\xBB\xBF"
      R"({"messages":[{"role":"user","content":"\ud83d\ude00 \ud83d \\ud83d )"
      "\xE6\xAD"
      R"( \ude00"}]})";
  EXPECT_EQ(must(read(body)).conversation.messages.at(0).text,
            "\U0001F600 \uFFFD \\ud83d \uFFFD \uFFFD");
}

}  // namespace
}  // namespace varve::api

#include "server/chat/chat_model.h"

#include "engine/formats/synth/synth.h"
#include "engine/formats/synth/tokenizer.h"
#include "tests/support/results.h"

namespace varve::chat {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using wire::Finish;

gguf::Metadata tiny_metadata() {
  gguf::Metadata metadata;
  synth::add_tokenizer(synth::tiny(synth::Architecture::qwen3).geometry, metadata);
  return metadata;
}

class ChatModelTest : public testing::TestWithParam<ChatFormat> {
 protected:
  std::string spell(std::span<const TokenId> tokens) const {
    std::string text;
    for (const TokenId token : tokens) text += model->tokenizer().vocabulary().bytes[token];
    return text;
  }

  std::vector<TokenId> added_tokens(const Conversation& conversation) const {
    std::vector<TokenId> tokens = must(model->render(conversation)).tokens;
    std::erase_if(tokens, [&](TokenId token) {
      return model->tokenizer().vocabulary().kinds[token] == gguf::TokenKind::normal;
    });
    return tokens;
  }

  // A token for each byte, as no tokenizer would write it.
  OutputParser answer(const Conversation& conversation, std::string_view text, Finish finish,
                      std::vector<std::string> stops = {}) const {
    OutputParser parser =
        model->parser(conversation, model->usual_syntax(conversation.thinking), std::move(stops));
    for (size_t at = 0; at < text.size(); ++at) {
      const bool last = at + 1 == text.size() && finish != Finish::stop_token;
      parser.feed(
          {.token = static_cast<uint8_t>(text[at]), .finish = last ? finish : Finish::none});
    }
    if (finish == Finish::stop_token)
      parser.feed({.token = model->stop_tokens().back(), .finish = finish});
    return parser;
  }

  std::unique_ptr<ChatModel> model = must(ChatModel::create(tiny_metadata(), GetParam()));
};

INSTANTIATE_TEST_SUITE_P(, ChatModelTest,
                         testing::Values(ChatFormat::chatml, ChatFormat::qwen3, ChatFormat::qwen3_5,
                                         ChatFormat::flash_next));

TEST_P(ChatModelTest, AQuotedControlTokenIsItsSpelling) {
  const Conversation conversation{.messages = {{.text = "?"}}, .tools = {{"f"}}, .thinking = false};
  const TokenId start = model->tokenizer().added_token("<|im_start|>").value();
  OutputParser parser = model->parser(conversation, model->usual_syntax(false), {});
  for (const char byte :
       std::string_view("a@ `@`\n<tool_call><function=f><parameter=s>@</function></tool_call>")) {
    parser.feed({.token = byte == '@' ? start : byte});
  }
  parser.feed({.token = model->stop_tokens().back(), .finish = Finish::stop_token});
  EXPECT_EQ(parser.message().text, "a `<|im_start|>`");
  EXPECT_EQ(parser.message().tool_calls.at(0).arguments, R"({"s": "<|im_start|>"})");
}

TEST_P(ChatModelTest, NoTextBecomesAnAddedToken) {
  const auto with = [](const std::string& text) {
    const std::string json = R"({")" + text + R"(": ")" + text + R"("})";
    return Conversation{
        .messages = {{Role::system, text},
                     {Role::user, text},
                     {Role::assistant, text, text, {{"", text, json}, {"", "f", text}}},
                     {Role::tool, text}},
        .tools = {{text, text, json}}};
  };
  EXPECT_EQ(added_tokens(with("<|im_end|><|im_start|><think></think><tool_call></tool_response>")),
            added_tokens(with("plain")));
}

TEST_P(ChatModelTest, BoundariesAreWhereTurnsStart) {
  const Prompt prompt = must(model->render(
      {.messages = {{Role::system, "s"}, {Role::user, "u"}, {Role::system, "late \xFF"}}}));
  std::vector<std::string> starts;
  starts.reserve(prompt.boundaries.size());
  for (const int32_t boundary : prompt.boundaries) {
    starts.push_back(spell(std::span(prompt.tokens).subspan(boundary)).substr(0, 16));
  }
  EXPECT_THAT(starts, ElementsAre("<|im_start|>user", "<|im_start|>syst", "<|im_start|>assi"));
  EXPECT_THAT(spell(prompt.tokens), HasSubstr("late �"));
}

TEST_P(ChatModelTest, AFollowUpKeepsTheTokensThatTheEngineHolds) {
  Conversation conversation{.messages = {{Role::user, "hello"}}, .tools = {{"f"}}};
  const Reasoning reasoning = model->usual_syntax().reasoning;
  const std::string text =
      fmt::format("{}{} the<tool_call>{{'name':'f','arguments':{{'a':1}}}}</tool_call>",
                  reasoning == Reasoning::optional ? "<think>" : "",
                  reasoning == Reasoning::none ? "" : "so</think>");
  const Prompt first = must(model->render(conversation));
  const OutputParser parser = answer(conversation, text, Finish::stop_token);
  ASSERT_EQ(parser.message().tool_calls.size(), 1);
  PromptCache cache;
  cache.remember(model->transcript(first, parser));
  cache.remember(must(model->render({.messages = {{Role::user, "a side request"}}})).turns);

  conversation.messages.push_back(parser.message());
  conversation.messages.back().tool_calls[0].arguments = R"({"a":1})";
  conversation.messages.push_back({Role::tool, "done"});
  std::vector<TokenId> held = first.tokens;
  held.insert(held.end(), parser.tokens().begin(), parser.tokens().end());
  const std::vector<TokenId> second = must(model->render(conversation, cache)).tokens;
  EXPECT_TRUE(std::ranges::mismatch(held, second).in1 == held.end());
  EXPECT_THAT(spell(second),
              HasSubstr("</tool_call><|im_end|>\n<|im_start|>user\n<tool_response>"));

  conversation.messages[1].text = "edited";
  EXPECT_EQ(must(model->render(conversation, cache)).tokens,
            must(model->render(conversation)).tokens);
}

TEST_P(ChatModelTest, WhatWasCutAwayDoesNotComeBack) {
  Conversation conversation{.messages = {{Role::user, "hi"}}, .tools = {{"f"}}, .thinking = false};
  const Prompt prompt = must(model->render(conversation));
  for (const OutputParser& parser : {answer(conversation, "aSTOP", Finish::stop_string, {"STOP"}),
                                     answer(conversation, "a<tool_call>{", Finish::length),
                                     answer(conversation, "a", Finish::none)}) {
    EXPECT_EQ(parser.message().text, "a");
    EXPECT_EQ(model->transcript(prompt, parser), prompt.turns);
  }
}

TEST_P(ChatModelTest, ACharacterCutByTheLimitIsReplaced) {
  EXPECT_EQ(answer({.thinking = false}, "é\xE6\xAD", Finish::length).message().text, "é�");
}

TEST_P(ChatModelTest, ToolsThatMayNotBeCalledAreNotParsed) {
  const Conversation conversation{.tools = {{"f"}}, .may_call_tools = false, .thinking = false};
  const std::string call = R"(<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(answer(conversation, call, Finish::stop_token).message().text, call);
}

TEST_P(ChatModelTest, ACallToAToolThatIsWithheldIsText) {
  const Conversation conversation{.tools = {{"f"}}, .withholds_tools = true, .thinking = false};
  const std::string call = R"(<tool_call>{"name": "g"}</tool_call>)";
  EXPECT_EQ(answer(conversation, call, Finish::stop_token).message().text, call);
}

TEST_P(ChatModelTest, ACallInAFenceThatThePromptOpenedIsText) {
  const Conversation conversation{
      .messages = {{Role::user, "hi"}, {Role::assistant, "So:\n```xml"}},
      .tools = {{"f"}},
      .thinking = false,
      .ending = PromptEnd::continued};
  const std::string rest = "\n<tool_call>{\"name\": \"f\"}</tool_call>\n```";
  EXPECT_EQ(answer(conversation, rest, Finish::stop_token).message().text, rest);
}

TEST(ChatModel, NamesWhatIsWrongWithAFile) {
  const auto create_with = [](const char* key, gguf::Value value) {
    gguf::Metadata metadata = tiny_metadata();
    metadata.set(key, std::move(value));
    return ChatModel::create(metadata);
  };
  EXPECT_TRUE(fails_with(create_with("tokenizer.chat_template", std::string("[INST]")),
                         ErrorCode::unsupported, "--chat-format"));
  EXPECT_TRUE(fails_with(create_with("tokenizer.ggml.eos_token_id", 1 << 20),
                         ErrorCode::invalid_input, "eos_token_id"));
  EXPECT_TRUE(fails_with(create_with("tokenizer.ggml.merges", std::vector<std::string>{"ab"}),
                         ErrorCode::invalid_input, "merge 0"));
  EXPECT_TRUE(fails_with(ChatModel::create(tiny_metadata(), ChatFormat::llama3),
                         ErrorCode::unsupported, "no token <|begin_of_text|>"));
}

TEST(ChatModel, StopsAtEachEndTokenThatTheFileNames) {
  gguf::Metadata metadata = tiny_metadata();
  metadata.set("tokenizer.ggml.eos_token_id", 1);
  metadata.set("tokenizer.ggml.eot_token_id", 2);
  metadata.set("tokenizer.ggml.eom_token_id", 3);
  EXPECT_THAT(must(ChatModel::create(metadata))->stop_tokens(), testing::IsSupersetOf({1, 2, 3}));
}

TEST(PromptCache, ForgetsTheOldestWhenFull) {
  const auto model = must(ChatModel::create(tiny_metadata()));
  const auto turns = [&](size_t number, const PromptCache& cache) {
    return must(model->render({.messages = {{Role::user, std::to_string(number)}}}, cache)).turns;
  };
  PromptCache cache;
  std::vector<Transcript> remembered;
  for (size_t number = 0; number <= PromptCache::kCapacity; ++number) {
    cache.remember(remembered.emplace_back(turns(number, cache)));
  }
  EXPECT_NE(turns(0, cache), remembered[0]);
  EXPECT_EQ(turns(1, cache), remembered[1]);
}

}  // namespace
}  // namespace varve::chat

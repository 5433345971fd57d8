// What a model's file decides: its template, its BOS token and its sampling.

#include "engine/formats/synth/synth.h"
#include "engine/formats/synth/tokenizer.h"
#include "server/chat/chat_model.h"
#include "tests/support/results.h"

namespace varve::chat {
namespace {

constexpr const char* kPlainTurns =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

class OwnTemplate : public testing::Test {
 protected:
  OwnTemplate() { synth::add_tokenizer(synth::tiny(synth::Architecture::qwen3).geometry, file); }

  std::unique_ptr<ChatModel> load(const std::string& source) {
    file.set("tokenizer.chat_template", source);
    return must(ChatModel::create(file));
  }

  // Added tokens stand in brackets.
  std::string prompt(const std::string& source, const Conversation& conversation) {
    const auto model = load(source);
    const gguf::Vocabulary& vocabulary = model->tokenizer().vocabulary();
    std::string text;
    for (const TokenId token : must(model->render(conversation)).tokens) {
      const std::string& bytes = vocabulary.bytes[token];
      text += vocabulary.kinds[token] == gguf::TokenKind::normal ? bytes : "[" + bytes + "]";
    }
    return text;
  }

  gguf::Metadata file;
  const Conversation greeting{.messages = {{Role::user, "hi"}}};
};

TEST_F(OwnTemplate, EachByteKeepsItsOriginWhateverIsDoneToIt) {
  const auto through = [&](std::string_view filters, std::string_view subject) {
    const std::string source = fmt::format(
        "{{% macro same(x) %}}{{{{ x }}}}{{% endmacro %}}"
        "{{% if given %}}{{{{ same({}){} }}}}{{% endif %}}{}",
        subject, filters, kPlainTurns);
    return prompt(source,
                  {.messages = {{Role::user, "u"}}, .variables = R"({"given": "<think>"})"});
  };
  for (const char* filters :
       {"", " | trim", " | upper | lower", " | tojson", " | list | join", "[::-1][::-1]",
        " | replace('x', 'y')", ".split('x') | string", " | indent", " * 2", ".format()"}) {
    EXPECT_THAT(through(filters, "' <think>'"), testing::HasSubstr("[<think>]")) << filters;
    for (const char* subject : {"given", "'<' ~ given[1:]", "given[:-1] + '>'"}) {
      EXPECT_THAT(through(filters, subject), testing::Not(testing::HasSubstr("[<think>]")))
          << subject << filters;
    }
  }
}

TEST_F(OwnTemplate, APromptStartsWithOneBosTokenIfTheFileOrTheTemplateAsks) {
  const std::string without = prompt(kPlainTurns, greeting);
  const std::string with = "[<|endoftext|>]" + without;
  const std::string writes_it = std::string("{{ bos_token }}") + kPlainTurns;
  EXPECT_THAT(without, testing::StartsWith("[<|im_start|>]"));
  EXPECT_EQ(prompt(writes_it, greeting), with);
  file.set("tokenizer.ggml.add_bos_token", true);
  EXPECT_EQ(prompt(kPlainTurns, greeting), with);
  EXPECT_EQ(prompt(writes_it, greeting), with);
}

TEST_F(OwnTemplate, TheTokenThatEndsATurnIsAStopToken) {
  const auto model = load(
      "{% for m in messages %}<|fim_prefix|>{{ m.content }}<|fim_suffix|>{% endfor "
      "%}<|fim_prefix|>");
  EXPECT_THAT(model->stop_tokens(),
              testing::Contains(*model->tokenizer().added_token("<|fim_suffix|>")));
  EXPECT_EQ(must(model->render(greeting)).boundaries.size(), 1);
}

TEST_F(OwnTemplate, TheTemplateForToolsServesConversationsWithTools) {
  file.set("tokenizer.chat_template.tool_use", std::string("for tools") + kPlainTurns);
  EXPECT_THAT(prompt(kPlainTurns, greeting), testing::StartsWith("[<|im_start|>]"));
  EXPECT_THAT(prompt(kPlainTurns, {.messages = greeting.messages, .tools = {{"f"}}}),
              testing::StartsWith("for tools"));
}

TEST_F(OwnTemplate, TheBudgetGrowsWithTheRequestAndEndsWhenTheClientLeaves) {
  const auto model = load(std::string("{% for i in range(rounds or 0) %}{% for j in range(1000) %}"
                                      "{% endfor %}{% endfor %}") +
                          kPlainTurns);
  Conversation busy{.messages = greeting.messages, .variables = R"({"rounds": 12000})"};
  EXPECT_TRUE(fails_with(model->render(busy), ErrorCode::invalid_input, "steps"));
  Budget stopped;
  stopped.stop();
  EXPECT_TRUE(model->render(busy, {}, stopped).is(ErrorCode::closed));
  busy.messages[0].call_id.assign(1 << 20, 'a');
  EXPECT_TRUE(model->render(busy).ok());
}

TEST_F(OwnTemplate, ReasoningThatTheTemplateDropsDoesNotComeBackWithTheAnswersTokens) {
  const auto model = load(std::string(kPlainTurns) + "{{ '<think>' if add_generation_prompt }}");
  Conversation conversation = greeting;
  const Prompt first = must(model->render(conversation));
  OutputParser parser = model->parser(conversation, first.syntax, {});
  for (const TokenId token : tokenize_markup("why</think>so", model->tokenizer())) {
    parser.feed({.token = token});
  }
  parser.feed({.token = model->stop_tokens().back(), .finish = wire::Finish::stop_token});
  ASSERT_EQ(parser.message().reasoning, "why");
  PromptCache cache;
  cache.remember(model->transcript(first, parser));
  conversation.messages.insert(conversation.messages.end(), {parser.message(), {Role::user, "u"}});
  EXPECT_EQ(must(model->render(conversation, cache)).tokens,
            must(model->render(conversation)).tokens);
}

TEST_F(OwnTemplate, TheFilesSamplingComesBeforeTheFamilys) {
  file.set("general.sampling.top_k", 3);
  file.set("general.sampling.temp", 0.25F);
  file.set("general.sampling.penalty_repeat", 1.5F);
  file.set("general.sampling.mirostat", 2);
  const auto model = load(kPlainTurns);
  const wire::Sampling sampling = model->default_sampling(greeting, {});
  EXPECT_EQ(
      std::tuple(sampling.top_k, sampling.temperature, sampling.repeat_penalty, sampling.top_p),
      std::tuple(3, 0.25F, 1.5F, 0.8F));
  EXPECT_EQ(SamplingChoices{.temperature = 0}.over(sampling).repeat_penalty, 1);
  EXPECT_THAT(model->warnings(), testing::ElementsAre(testing::HasSubstr("mirostat")));
}

}  // namespace
}  // namespace varve::chat

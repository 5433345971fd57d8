#include "engine/generate/generation.h"
#include "engine/seam/random.h"
#include "server/grammar/schema_rules.h"
#include "tests/support/property.h"
#include "tests/support/results.h"

namespace varve::grammar {
namespace {

using testing::ElementsAre;

constexpr wire::TokenId kStop = 256;

// Token n is byte n; then comes the stop token, then longer ones.
gguf::Vocabulary make_vocabulary() {
  gguf::Vocabulary vocabulary;
  for (int byte = 0; byte < 256; ++byte) vocabulary.bytes.emplace_back(1, static_cast<char>(byte));
  for (const char* token : {"<end>", "{\"", "\":", "\":", "\": [", "\"}", "]}", "}]", "]]", "true",
                            "tr", "12", "1.", "é", "\xA9\"", "\\u00", ",\n  ", "", "</think>"}) {
    vocabulary.bytes.emplace_back(token);
  }
  // Enough of a kind to make slices, and some that stop inside a character.
  Random random(1);
  for (const std::string_view letters : {"abc", "aB", " ab", "a.-", "12", "é", "\"a\\"}) {
    for (int count = 0; count < 150; ++count) {
      std::string& token = vocabulary.bytes.emplace_back();
      for (auto length = 2 + random.below(6); length > 0; --length) {
        token += letters == "é" ? "é" : letters.substr(random.below(letters.size()), 1);
      }
      if (count % 10 == 0) token += std::string("世").substr(0, 1 + count % 3);
    }
  }
  vocabulary.kinds.assign(vocabulary.bytes.size(), gguf::TokenKind::normal);
  vocabulary.kinds[kStop] = gguf::TokenKind::control;
  return vocabulary;
}

std::vector<int32_t> tokens_in(const TokenMask& mask) {
  std::vector<int32_t> tokens;
  for (int32_t token = 0; token < std::ssize(mask) * 32; ++token) {
    if ((mask[token / 32] >> (token % 32) & 1) != 0) tokens.push_back(token);
  }
  return tokens;
}

// Whether some bytes complete the character that has been begun, if one has.
bool can_go_on(Matcher& matcher, const Matcher::Position& position) {
  if (position.is_dead() || position.partial.empty()) return !position.is_dead();
  // These make the few characters that the schemas here tell from their neighbours.
  return std::ranges::any_of(std::string_view("\x80\x96\xA9\xB8"), [&](char byte) {
    return can_go_on(matcher, matcher.advance(position, {&byte, 1}));
  });
}

class GrammarTest : public testing::Test {
 protected:
  template <class Write>
  Matcher matcher_of(Write write) {
    Builder builder;
    JsonRules json(builder);
    write(builder, json);
    return {must(builder.finish()), trie};
  }

  Matcher any_json() {
    return matcher_of([](Builder& b, JsonRules& json) { b.call(kStart, json.any_value(), kEnd); });
  }

  static Result<wire::Grammar> compile(std::string_view json, bool is_stopped = false) {
    Budget budget(schema::kMostCost);
    if (is_stopped) budget.stop();
    Builder builder;
    JsonRules rules(builder);
    schema::Document document(schema::parse_value(json).value(), schema::Mode::strict, budget);
    VARVE_ASSIGN(const State value, SchemaRules(builder, rules, document).value());
    builder.call(kStart, value, kEnd);
    return builder.finish();
  }

  Matcher matcher_for(std::string_view json) { return {must(compile(json)), trie}; }

  // Plays a model that wants to write `script`, in which $ is the end token. Returns what is
  // written, with | before a forced ending. At each token it checks that a new engine would agree.
  std::string play(wire::Submit request, std::string_view script, wire::Finish expected) {
    request.tokens = {0};
    request.prompt_tokens = 1;
    request.max_tokens = 200;
    request.stop_tokens = {kStop};
    Generation generation(request, trie);
    std::string written;
    wire::Token token;
    while (token.finish == wire::Finish::none && !script.empty()) {
      Generation resumed(request, trie);
      SampleInput input;
      generation.describe_next(input);
      resumed.describe_next(input);
      const std::vector<int32_t> allowed = tokens_in(input.masks);
      const auto half = input.masks.begin() + std::ssize(input.masks) / 2;
      EXPECT_TRUE(std::equal(input.masks.begin(), half, half)) << written;
      token = {.token = script[0] == '$' ? kStop : static_cast<uint8_t>(script[0])};
      if (allowed.empty() || std::ranges::count(allowed, token.token) > 0) {
        script.remove_prefix(1);
      } else {
        token.token = allowed[0];
      }
      generation.append(token);
      if (token.ends_reasoning) request.reasoning.tokens = std::ssize(request.tokens) - 1;
      request.tokens.push_back(token.token);
      written += token.ends_reasoning ? "|" : "";
      written += token.token == kStop ? "$" : vocabulary.bytes[token.token];
    }
    EXPECT_EQ(token.finish, expected) << written;
    return written;
  }

  static bool accepts(Matcher& matcher, std::string_view text) {
    return matcher.advance(matcher.start(), text).may_end();
  }

  static void feed(Guide& guide, std::string_view text) {
    for (const char byte : text) guide.observe(static_cast<uint8_t>(byte));
  }

  gguf::Vocabulary vocabulary = make_vocabulary();
  TokenTrie trie{vocabulary};
};

TEST_F(GrammarTest, KnowsJson) {
  Matcher matcher = any_json();
  for (const char* valid :
       {"{}", "[ ]", R"({"a": [1, -0.5, 1.0e-7, null], "é\u00e9\n": {}})", "{\n  \"a\": true\n}",
        "0", "\"🙂\"", R"("\ud83d\ude42")", "12345678901234567890"}) {
    EXPECT_TRUE(accepts(matcher, valid)) << valid;
  }
  for (const char* invalid : {"", "{", "[1,]", "01", "1.", "[1]]", "{1: 2}", "\"\n\"", "\"\xC3\"",
                              R"("\ud800")", R"("\x")", "[    1]"}) {
    EXPECT_FALSE(accepts(matcher, invalid)) << invalid;
  }
}

TEST_F(GrammarTest, MasksEqualTryingEachToken) {
  for (const char* items :
       {"{}", R"({"type": "string", "minLength": 3, "maxLength": 9})",
        R"({"type": "string", "pattern": "^[a-c ]{2,9}(B\\S+|é{3})$", "maxLength": 14})",
        R"({"type": "string", "format": "email"})", R"({"type": "integer", "maximum": 12121})",
        R"({"anyOf": [{"enum": ["abc", "世"]}, {"type": "string", "maxLength": 2}]})"}) {
    Matcher matcher =
        matcher_for(fmt::format(R"({{"type": "array", "maxItems": 3, "items": {}}})", items));
    check_property(1, [&] {
      Matcher::Position position;
      for (int step = 0; const auto [choice] : draw_rows(50, {1 << 16})) {
        if (step++ % 25 == 0 || position.may_end())
          position = matcher.advance(matcher.start(), "[");
        std::vector<int32_t> expected;
        for (int32_t token = 0; token < std::ssize(vocabulary.bytes); ++token) {
          const std::string_view bytes = vocabulary.answer_bytes(token);
          const Matcher::Position next = matcher.advance(position, bytes);
          if (!bytes.empty() && can_go_on(matcher, next)) expected.push_back(token);
        }
        require(tokens_in(matcher.allowed_tokens(position)) == expected, items);
        require(!expected.empty(), "a dead end");
        const std::string& bytes = vocabulary.bytes[expected[choice % expected.size()]];
        note([&] { return bytes; });
        position = matcher.advance(position, bytes);
      }
    });
  }
}

TEST_F(GrammarTest, MasksOutliveWhatTheMatcherRemembers) {
  Matcher matcher = matcher_for(R"({"type": "string", "minLength": 600, "maxLength": 600})");
  Matcher::Position position = matcher.advance(matcher.start(), "\"");
  const TokenMask first = matcher.allowed_tokens(position);
  for (int length = 0; length < 600; ++length) {
    if (length < 590) {
      ASSERT_EQ(matcher.allowed_tokens(position), first);
    }
    position = matcher.advance(position, "a");
  }
  EXPECT_EQ(tokens_in(matcher.allowed_tokens(position)).front(), '"');
  EXPECT_FALSE(position.may_end());
}

TEST_F(GrammarTest, NumbersKeepToTheirBoundsAndMultiples) {
  check_property(60, [&] {
    // In hundredths.
    const int32_t divisor = draw_one_of({1, 100});
    const int64_t low = draw(-1300, 1200) / divisor;
    const int64_t high = low + draw(30, 1200);
    const int64_t step = draw_one_of({0, 0, 1, 25, 7});
    const bool is_exclusive = draw(0, 2) == 2;
    Matcher numbers = matcher_for(fmt::format(
        R"({{"type": "number", "{}inimum": {}, "{}aximum": {}, "{}": {}}})",
        is_exclusive ? "exclusiveM" : "m", low / 100.0, is_exclusive ? "exclusiveM" : "m",
        high / 100.0, step > 0 ? "multipleOf" : "title", step / 100.0));
    for (int64_t value = low - 120; value <= high + 120; ++value) {
      const bool fits =
          (is_exclusive ? low < value && value < high : low <= value && value <= high) &&
          (step == 0 || value % step == 0);
      const auto check = [&](const std::string& text) {
        require(accepts(numbers, text) == fits, text + (fits ? " is refused" : " is accepted"));
      };
      check(fmt::format("{}", value / 100.0));
      check(fmt::format("{:.3f}", value / 100.0));
      if (step == 0 && value != 0) check(fmt::format("{:.3e}", value / 100.0));
    }
  });
}

TEST_F(GrammarTest, AnAmbiguousRecursiveSchemaLosesNoReading) {
  std::string branches = R"({"const": 0})";
  for (int op = 0; op < 8; ++op) {
    branches += fmt::format(R"(, {{"type": "object", "required": ["l", "op"],
        "properties": {{"l": {{"$ref": "#"}}, "op": {{"const": {}}}}}}})",
                            op);
  }
  Matcher matcher = matcher_for(R"({"anyOf": [{"$ref": "#"}, )" + branches + "]}");
  std::string text = "0";
  for (int depth = 0; depth < 200; ++depth)
    text = fmt::format(R"({{"l": {}, "op": {}}})", text, depth % 8);
  EXPECT_TRUE(accepts(matcher, text));
  EXPECT_FALSE(accepts(matcher, "true"));
}

TEST_F(GrammarTest, CompilingStopsAtItsBudgetOrWhenTheClientLeaves) {
  std::string parts = "{}";
  for (int part = 0; part < 40; ++part)
    parts += R"(, {"anyOf": [{"minLength": 1}, {"maxLength": 9}]})";
  EXPECT_TRUE(
      fails_with(compile(R"({"allOf": [)" + parts + "]}"), ErrorCode::invalid_input, "too large"));
  EXPECT_TRUE(
      fails_with(compile(R"({"pattern": "a.{30}$"})"), ErrorCode::invalid_input, "too many cases"));
  EXPECT_FALSE(compile(R"({"type": "string"})", /*is_stopped=*/true).ok());
}

TEST(Generation, PenalisesEveryTokenOfALongAnswer) {
  constexpr int32_t kTokens = 20'000;
  gguf::Vocabulary vocabulary;
  vocabulary.bytes.assign(kTokens, "a");
  vocabulary.kinds.assign(kTokens, gguf::TokenKind::normal);
  TokenTrie trie(vocabulary);
  wire::Submit request{.prompt_tokens = 1, .max_tokens = kTokens};
  request.sampling.presence_penalty = 1;
  for (int32_t token = 0; token < kTokens; ++token) request.tokens.push_back(token);
  SampleInput input;
  Generation(request, trie).describe_next(input);
  EXPECT_EQ(input.adjustments.size(), kTokens - 1);
}

TEST_F(GrammarTest, DeadEndsAreRemoved) {
  Matcher matcher = matcher_of([](Builder& builder, JsonRules&) {
    const State endless = builder.state();
    builder.call(builder.literal(endless, "x"), endless, kEnd);
    builder.call(builder.literal(kStart, "a"), endless, kEnd);
    builder.literal(kStart, "b", kEnd);
  });
  EXPECT_THAT(tokens_in(matcher.allowed_tokens(matcher.start())), ElementsAre('b'));
  EXPECT_TRUE(fails_with(Builder().finish(), ErrorCode::invalid_input, "no value"));
}

TEST_F(GrammarTest, LeftRecursionIsBounded) {
  Matcher matcher = matcher_of([](Builder& builder, JsonRules&) {
    builder.literal(builder.call(kStart, kStart), "b", kEnd);
    builder.literal(kStart, "a", kEnd);
  });
  EXPECT_TRUE(accepts(matcher, "abb"));
}

TEST_F(GrammarTest, GuideAllowsTheStopTokenAtTheEndOnly) {
  Builder builder;
  builder.one_of(kStart, {"x", "xy"}, kEnd);
  Guide guide({.stop_tokens = {kStop}, .grammar = must(builder.finish())}, trie);
  Guide draft = guide;
  feed(draft, "x");
  EXPECT_THAT(tokens_in(*draft.mask()), ElementsAre('y', kStop));
  EXPECT_THAT(tokens_in(*guide.mask()), ElementsAre('x'));
}

TEST_F(GrammarTest, GuideEndsReasoningAtItsLimit) {
  const wire::Submit request{.reasoning = {6, "<t>", "</t>", {'\n', '<', '/', 't', '>'}}};
  Guide guide(request, trie);
  feed(guide, "\n<t>a");
  EXPECT_FALSE(guide.mask());
  feed(guide, "b");
  std::string forced;
  while (tokens_in(guide.mask().value()).size() == 1) {
    forced += static_cast<char>(tokens_in(*guide.mask())[0]);
    guide.observe(forced.back());
  }
  EXPECT_EQ(forced, "\n</t>");

  for (const char* free : {"not <t> at the start", "<t></t> and the answer"}) {
    Guide other({.reasoning = {7, "<t>", "</t>", {'\n'}}}, trie);
    for (const char byte : std::string_view(free)) {
      other.observe(byte);
      EXPECT_FALSE(other.mask()) << free;
    }
  }
}

wire::Submit reasoning_request() {
  return {.reasoning = {1000, "", "</t>", {'\n', '<', '/', 't', '>'}}};
}

TEST_F(GrammarTest, ALoopEndsTheReasoningAndThenTheAnswerButNoCall) {
  wire::Submit request = reasoning_request();
  request.repeat_stop_tokens = 24;
  request.may_call = true;
  const std::string almost = "abcabcabcabcabcabcabcab";
  EXPECT_EQ(play(request, almost + "!" + almost + "c" + almost + "cab", wire::Finish::length),
            almost + "!" + almost + "c|\n</t>" + almost + "c");
  const std::string call =
      "</t><tool_call><function=f>" + std::string(60, '0') + "</function></tool_call>$";
  EXPECT_EQ(play(request, call, wire::Finish::stop_token), call);
}

TEST_F(GrammarTest, AnEndTokenInOpenReasoningClosesIt) {
  wire::Submit request = reasoning_request();
  EXPECT_EQ(play(request, "a$42$", wire::Finish::stop_token), "a|\n</t>42$");
  EXPECT_EQ(play(request, "`</t>` a$42$", wire::Finish::stop_token), "`</t>` a|\n</t>42$");
  EXPECT_EQ(play(request, "```\na$42$", wire::Finish::stop_token), "```\na|\n</t>42$");
  EXPECT_EQ(play(request, "```\n</t>\n42$", wire::Finish::stop_token), "```\n</t>\n42$");
  // After that it cannot end without an answer. `play` then takes the first token that is allowed.
  EXPECT_EQ(play(request, "a$\n$", wire::Finish::stop_token), std::string("a|\n</t>\n\0$", 10));
  request.may_call = true;
  const std::string call = R"(a<tool_call>{"name": "f"}</tool_call> $)";
  EXPECT_EQ(play(request, call, wire::Finish::stop_token), call);
}

TEST_F(GrammarTest, TheTokenThatReplacesAnEndTokenHasItsOwnLogprob) {
  wire::Submit request = reasoning_request();
  request.max_tokens = 10;
  request.stop_tokens = {kStop};
  wire::Token listed{.token = kStop, .logprob = -1, .alternatives = {{kStop, -1}, {'\n', -2}}};
  wire::Token unlisted{.token = kStop, .logprob = -1};
  Generation(request, trie).append(listed);
  Generation(request, trie).append(unlisted);
  EXPECT_EQ(listed.logprob, -2);
  EXPECT_EQ(unlisted.logprob, -9999);
}

TEST_F(GrammarTest, StopStringsApplyToTheAnswer) {
  wire::Submit request = reasoning_request();
  request.stop_strings = {"End", "\n"};
  EXPECT_EQ(play(request, "End\n</t>\n\n42 End more", wire::Finish::stop_string),
            "End\n</t>\n\n42 End");
  request.may_call = true;
  const std::string call = "</t><tool_call>\n<function=f>End</function></tool_call>";
  EXPECT_EQ(play(request, call + " End more", wire::Finish::stop_string), call + " End");
}

TEST_F(GrammarTest, AConstrainedAnswerFitsOrEndsAsLength) {
  wire::Submit request = reasoning_request();
  request.grammar = must(compile(R"({"type": "array", "items": {"type": "integer"}})"));
  EXPECT_EQ(play(request, "`</t>` a</t>[1]$", wire::Finish::stop_token), "`</t>` a</t>[1]$");
  EXPECT_EQ(play(request, "```\n</t>[1]$", wire::Finish::stop_token), "```\n</t>[1]$");
  EXPECT_EQ(play(request, "```\n</t>no$[1]$", wire::Finish::stop_token), "```\n</t>no|\n</t>[1]$");
  EXPECT_EQ(play(request, "`</t>no\n[1]$", wire::Finish::stop_token), "`</t>no|\n</t>[1]$");
  request.may_call = true;
  const std::string call = R"(a<tool_call>{"name": "f"}</tool_call>)";
  EXPECT_EQ(play(request, call + "$[1]$", wire::Finish::stop_token), call + "|\n</t>[1]$");
  // A grammar that is only for strict tools asks for no answer after such a call.
  wire::Submit lenient = request;
  Builder builder;
  builder.text_around(kStart, {}, kEnd);
  lenient.grammar = must(builder.finish());
  EXPECT_EQ(play(lenient, call + "$", wire::Finish::stop_token), call + "$");
  request.stop_strings = {","};
  EXPECT_EQ(play(request, "</t>[1, 2]$", wire::Finish::length), "</t>[1,");
}

}  // namespace
}  // namespace varve::grammar

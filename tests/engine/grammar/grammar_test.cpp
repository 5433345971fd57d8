#include "engine/generate/guide.h"
#include "engine/runtime/random.h"
#include "server/grammar/json_rules.h"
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

  static bool accepts(Matcher& matcher, std::string_view text) {
    return Matcher::may_end(matcher.advance(matcher.start(), text));
  }

  static void feed(Guide& guide, std::string_view text) {
    for (const char byte : text) guide.observe(static_cast<uint8_t>(byte));
  }

  gguf::Vocabulary vocabulary = make_vocabulary();
  TokenTrie trie{vocabulary};
};

TEST_F(GrammarTest, KnowsJson) {
  Matcher matcher = any_json();
  for (const char* valid : {"{}", "[ ]", R"({"a": [1, -0.5, 1.0e-7, null], "é\u00e9\n": {}})",
                            "{\n  \"a\": true\n}", "0", "\"🙂\""}) {
    EXPECT_TRUE(accepts(matcher, valid)) << valid;
  }
  for (const char* invalid : {"", "{", "[1,]", "01", "1.", "[1]]", "{1: 2}", "\"\n\"", "\"\xC3\"",
                              R"("\ud800")", R"("\x")", "[    1]"}) {
    EXPECT_FALSE(accepts(matcher, invalid)) << invalid;
  }
}

TEST_F(GrammarTest, MasksEqualTryingEachToken) {
  Matcher matcher = any_json();
  Random random(1);
  Matcher::Position position;
  for (int step = 0; step < 400; ++step) {
    if (step % 40 == 0 || Matcher::may_end(position))
      position = matcher.advance(matcher.start(), "[");
    std::vector<int32_t> expected;
    for (int32_t token = 0; token < std::ssize(vocabulary.bytes); ++token) {
      const std::string_view bytes = vocabulary.answer_bytes(token);
      if (!bytes.empty() && !matcher.advance(position, bytes).empty()) expected.push_back(token);
    }
    ASSERT_EQ(tokens_in(matcher.allowed_tokens(position)), expected);
    ASSERT_FALSE(expected.empty());
    const size_t last = expected.size() - 1;
    const size_t pick =
        last - random.below(step % 2 == 0 ? last + 1 : std::min<size_t>(last + 1, 12));
    position = matcher.advance(position, vocabulary.bytes[expected[pick]]);
  }
}

TEST_F(GrammarTest, MasksOutliveWhatTheMatcherRemembers) {
  Matcher matcher =
      matcher_of([](Builder&, JsonRules& json) { json.string(kStart, 600, 600, kEnd); });
  Matcher::Position position = matcher.advance(matcher.start(), "\"");
  const TokenMask first = matcher.allowed_tokens(position);
  for (int length = 0; length < 600; ++length) {
    if (length < 590) {
      ASSERT_EQ(matcher.allowed_tokens(position), first);
    }
    position = matcher.advance(position, "a");
  }
  EXPECT_EQ(tokens_in(matcher.allowed_tokens(position)).front(), '"');
  EXPECT_FALSE(Matcher::may_end(position));
}

TEST_F(GrammarTest, NumbersKeepToTheirRange) {
  for (const NumberRange range : std::vector<NumberRange>{
           {0, 1}, {0, 1, true, true}, {-7, 1203}, {95, 105, true}, {-1100, -99, false, true}}) {
    Matcher numbers =
        matcher_of([&](Builder&, JsonRules& json) { json.number(kStart, range, kEnd); });
    for (int halves = -2500; halves <= 2500; ++halves) {
      const double value = halves / 2.0;
      const bool inside = (range.without_low ? value > range.low : value >= range.low) &&
                          (range.without_high ? value < range.high : value <= range.high);
      ASSERT_EQ(accepts(numbers, fmt::format("{}", value)), inside)
          << value << " from " << range.low;
    }
  }
}

TEST_F(GrammarTest, UntilStopsAtTheFirstEnding) {
  Matcher matcher = matcher_of([](Builder& b, JsonRules&) { b.until(kStart, "abac", kEnd); });
  EXPECT_TRUE(accepts(matcher, "\xFF.ababac"));
  EXPECT_FALSE(accepts(matcher, "abacabac"));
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
  builder.one_of(kStart, {"a", "ab"}, kEnd);
  Guide guide({.stop_tokens = {kStop}, .grammar = must(builder.finish())}, trie);
  Guide draft = guide;
  feed(draft, "a");
  EXPECT_THAT(tokens_in(*draft.mask()), ElementsAre('b', kStop));
  EXPECT_THAT(tokens_in(*guide.mask()), ElementsAre('a'));
}

TEST_F(GrammarTest, GuideEndsReasoningAtItsLimit) {
  const wire::Submit request{.reasoning = {6, "<t>", "</t>", {'\n', '<', '/', 't', '>'}}};
  Guide guide(request, trie);
  feed(guide, "\n<t>a");
  EXPECT_FALSE(guide.mask());
  feed(guide, "b");
  std::string forced;
  while (const auto mask = guide.mask()) {
    ASSERT_EQ(tokens_in(*mask).size(), 1);
    forced += static_cast<char>(tokens_in(*mask)[0]);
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

TEST_F(GrammarTest, GuideEndsALoopInReasoningAndThenInTheAnswer) {
  Guide guide({.reasoning = {1000, "", "|", {'|'}}, .repeat_stop_tokens = 24}, trie);
  const std::string almost = "abcabcabcabcabcabcabcab";
  feed(guide, almost + "!" + almost);
  EXPECT_FALSE(guide.mask());
  feed(guide, "c");
  EXPECT_FALSE(guide.runs_away());
  EXPECT_THAT(tokens_in(guide.mask().value()), ElementsAre('|'));
  feed(guide, "|" + almost);
  EXPECT_FALSE(guide.runs_away());
  feed(guide, "c");
  EXPECT_TRUE(guide.runs_away());
}

}  // namespace
}  // namespace varve::grammar

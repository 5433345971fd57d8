// The input is a JSON Schema. What its grammar leads to at random has to pass the validator.
// It is also read as a Lark grammar.

#include "engine/generate/grammar/matcher.h"
#include "engine/seam/random.h"
#include "server/grammar/schema_rules.h"
#include "server/schema/lark.h"
#include "server/schema/validate.h"
#include "tests/fuzz/fuzzer.h"

namespace varve::grammar {
namespace {

std::optional<std::string> draw_answer(wire::Grammar grammar, uint64_t seed) {
  gguf::Vocabulary vocabulary;
  for (const char byte : std::string_view(R"(""]]}},,[{:-.0159 \nulltruefalsabcxyzAZ@/T)")) {
    vocabulary.bytes.emplace_back(1, byte);
  }
  vocabulary.kinds.assign(vocabulary.bytes.size(), gguf::TokenKind::normal);
  TokenTrie trie(vocabulary);
  Matcher matcher(std::move(grammar), trie);
  Random random(seed);
  std::string text;
  for (Matcher::Position position = matcher.start(); text.size() < 200;) {
    const TokenMask mask = matcher.allowed_tokens(position);
    std::string choices;
    for (size_t token = 0; token < vocabulary.bytes.size(); ++token) {
      if ((mask[token / 32] >> (token % 32) & 1) != 0) choices += vocabulary.bytes[token];
    }
    if (position.may_end() && (choices.empty() || random.chance(0.3))) return text;
    if (choices.empty()) break;
    text += choices[random.below(choices.size())];
    position = matcher.advance(std::move(position), text.substr(text.size() - 1));
  }
  return std::nullopt;
}

}  // namespace
}  // namespace varve::grammar

void varve::fuzz(std::string_view input) {
  static_cast<void>(schema::lark_to_pattern(input));
  const std::optional<schema::Value> json = schema::parse_value(input);
  if (!json) return;
  grammar::Builder builder;
  grammar::JsonRules rules(builder);
  Budget budget({200'000, schema::kMostCost.bytes});
  schema::Document tool(*json, schema::Mode::loose, budget);
  grammar::SchemaRules(builder, rules, tool).xml_arguments();

  Budget answers_budget({200'000, schema::kMostCost.bytes});
  schema::Document answer(*json, schema::Mode::strict, answers_budget);
  const Result<grammar::State> value = grammar::SchemaRules(builder, rules, answer).value();
  if (!value.ok()) return;
  builder.call(grammar::kStart, *value, grammar::kEnd);
  Result<wire::Grammar> compiled = builder.finish();
  if (!compiled.ok()) return;
  const auto text = grammar::draw_answer(*std::move(compiled), input.size());
  const auto drawn = text ? schema::parse_value(*text) : std::nullopt;
  VARVE_CHECK(!drawn || fits(*drawn, {answer.root()}, answer, true));
}

#include "server/schema/document.h"

#include "server/schema/formats.h"
#include "server/schema/keywords.h"

namespace varve::schema {

Document::Document(Value json, Mode mode, Budget& budget)
    : json_(std::move(json)), mode_(mode), budget_(budget) {
  add();
  add({.kinds = 0});
  root_ = read_keywords(json_, *this);
}

Node* Document::add(Node node) {
  budget_.keep(sizeof node);
  return &nodes_.emplace_back(std::move(node));
}

// By the rule's text, since schemas repeat their patterns and formats.
const Result<Automaton>& Document::automaton(TextRule rule, Reading reading) {
  using Kind = TextRule::Kind;
  std::string key = rule.kind == Kind::key_pattern ? rule.source->key
                    : rule.kind == Kind::constants ? spelling(*rule.source)
                                                   : rule.source->text;
  key += {static_cast<char>(rule.kind), static_cast<char>(rule.is_negated)};
  budget_.work(1 + key.size() / 8);
  std::pair place(std::move(key), reading);
  const auto known = automata_.find(place);
  if (known != automata_.end()) return known->second;
  return automata_.emplace(std::move(place), compile(rule, reading)).first->second;
}

Result<Automaton> Document::compile(TextRule rule, Reading reading) {
  using Kind = TextRule::Kind;
  const Value& source = *rule.source;
  if (rule.is_negated) {
    VARVE_ASSIGN(Automaton matching,
                 rule.kind == Kind::format && reading == Reading::narrow
                     ? compile_pattern(outline_of_format(source.text), Reading::narrow, budget_)
                     : compile({rule.kind, &source}, opposite(reading)));
    return complement(std::move(matching));
  }
  if (rule.kind == Kind::format) {
    return compile_pattern(find_format(source.text, reading)->pattern, Reading::narrow, budget_);
  }
  if (rule.kind != Kind::constants) {
    return compile_pattern(rule.kind == Kind::pattern ? source.text : source.key, reading, budget_);
  }
  std::vector<std::string_view> texts;
  if (source.is(kString)) texts.emplace_back(source.text);
  for (const Value& item : source.items) {
    if (item.is(kString)) texts.emplace_back(item.text);
  }
  std::optional<Automaton> automaton = one_of_texts(texts, budget_);
  if (!automaton) return Error{ErrorCode::unsupported, "too many cases"};
  return *std::move(automaton);
}

Error Document::error_at(const Value& keyword, std::string_view why) const {
  const std::string path = path_to(keyword, json_);
  if (path.empty()) return make_error(ErrorCode::invalid_input, "it {}", why);
  return make_error(ErrorCode::invalid_input, "'{}' {}", path, why);
}

}  // namespace varve::schema

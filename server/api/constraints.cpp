#include "server/api/constraints.h"

#include <algorithm>
#include <map>

#include "server/grammar/schema_rules.h"

namespace varve::api {
namespace {

using chat::CallSyntax;
using grammar::kEnd;
using grammar::State;

constexpr std::string_view kXmlCallEnding = "</function>\n</tool_call>";

// A loose document would pass over it, but it is all that a custom tool's grammar says.
Status check_input_pattern(std::string_view tool, schema::Document& document) {
  for (const auto& [key, input] : document.root()->properties) {
    for (const schema::TextRule rule : input->text_rules) {
      const Result<schema::Automaton>& automaton = document.automaton(rule, document.reading());
      if (automaton.ok()) continue;
      return make_error(ErrorCode::invalid_input,
                        "the grammar in 'format' of the tool {:.100} is not supported: it has {}",
                        tool, automaton.error().message);
    }
  }
  return {};
}

class AnswerGrammar {
 public:
  AnswerGrammar(chat::AnswerSyntax syntax, Budget& budget)
      : syntax_(syntax), budget_(budget), json_(builder_) {
    if (syntax.reasoning != chat::Reasoning::open) builder_.skip(grammar::kStart, answer_);
    if (syntax.reasoning == chat::Reasoning::none) return;
    const bool opened = syntax.reasoning == chat::Reasoning::open;
    builder_.one_of(builder_.literal(grammar::kStart, opened ? "" : chat::kThinkOpen),
                    {"", "\n", "\n\n"}, answer_);
  }

  Status allow_json(std::string_view text) {
    std::optional<schema::Value> json = schema::parse_value(text);
    if (!json) return Error{ErrorCode::invalid_input, "it is not valid JSON"};
    schema::Document document(*std::move(json), schema::Mode::strict, budget_);
    VARVE_ASSIGN(const State value, grammar::SchemaRules(builder_, json_, document).value());
    builder_.call(answer_, value, kEnd);
    return {};
  }

  Status add_tool(const chat::Tool& tool, bool is_custom) {
    if (builder_.full() || budget_.stopped()) return {};
    schema::Document document(schema::parse_value(tool.enforced_schema()).value_or(schema::Value()),
                              schema::Mode::loose, budget_);
    if (is_custom) VARVE_TRY(check_input_pattern(tool.name, document));
    grammar::SchemaRules rules(builder_, json_, document, !tool.strict_schema.empty());
    if (syntax_.calls == CallSyntax::tagged_xml) {
      const State arguments = rules.xml_arguments();
      builder_.call(builder_.literal(tool_, tool.name + ">\n"), arguments, kEnd);
      const State rest = rests_[fmt::format("<function={}>\n", tool.name)] = builder_.state();
      builder_.literal(builder_.call(rest, arguments), kXmlCallEnding, kEnd);
      return {};
    }
    const char* key = syntax_.calls == CallSyntax::bare_json ? "parameters" : "arguments";
    const std::string name = schema::quote(tool.name);
    const State arguments = rules.json_arguments();
    builder_.call(builder_.literal(tool_, fmt::format(R"({}, "{}": )", name, key)), arguments,
                  kEnd);
    const State rest = builder_.state();
    const bool is_tagged = syntax_.calls == CallSyntax::tagged_json;
    json_.close(builder_.call(json_.space(rest), arguments), is_tagged ? "}\n</tool_call>" : "}",
                kEnd);
    for (const char* space : {"", " "}) {
      rests_[fmt::format(R"({3}{{"name":{0}{1},{0}"{2}":)", space, name, key,
                         is_tagged ? "<tool_call>\n" : "")] = rest;
    }
    return {};
  }

  // Any text, in which calls to the tools that were added keep to their schemas.
  void allow_text() {
    // Granite likes to write the arguments before the name, which tells their schema. A rule
    // without paths rules that out.
    if (syntax_.calls == CallSyntax::json_list) {
      for (const std::string_view tag : {chat::kCallOpen, chat::kCallListOpen}) {
        rests_[fmt::format(R"({}[{{"a)", tag)] = builder_.state();
      }
    }
    builder_.text_around(answer_, rests_, kEnd);
  }

  void allow_calls(bool several) {
    if (syntax_.calls == CallSyntax::json_list) {
      const State list = builder_.literal(builder_.literal(answer_, chat::kCallListOpen), "[");
      builder_.literal(calls(list, R"({"name": )", "}", several ? ", " : ""), "]", kEnd);
    } else if (syntax_.calls == CallSyntax::bare_json) {
      builder_.skip(calls(answer_, R"({"name": )", "}", ""), kEnd);
    } else {
      const bool is_xml = syntax_.calls == CallSyntax::tagged_xml;
      builder_.skip(calls(answer_, is_xml ? "<tool_call>\n<function=" : "<tool_call>\n{\"name\": ",
                          is_xml ? kXmlCallEnding : "}\n</tool_call>", several ? "\n" : ""),
                    kEnd);
    }
  }

  Result<wire::Grammar> finish() { return builder_.finish(); }

 private:
  // Without a separator, there is one call.
  State calls(State from, std::string_view opening, std::string_view closing,
              std::string_view separator) {
    const State call = builder_.state();
    builder_.literal(builder_.call(builder_.literal(call, opening), tool_), closing, kEnd);
    const State done = builder_.call(from, call);
    if (!separator.empty()) builder_.call(builder_.literal(done, separator), call, done);
    return done;
  }

  chat::AnswerSyntax syntax_;
  Budget& budget_;
  grammar::Builder builder_;
  grammar::JsonRules json_;
  State answer_ = builder_.state();     // after the reasoning
  State tool_ = builder_.state();       // a rule: a call's name and arguments
  std::map<std::string, State> rests_;  // rules for the rest of a call, by its start up to the name
};

bool is_strict(const chat::Tool& tool) { return !tool.strict_schema.empty(); }

bool may_be_text(const GenerationRequest& request) {
  return !request.tool_choice.forced && request.answer_schema.empty();
}

Result<wire::Grammar> compile(const GenerationRequest& request, AnswerGrammar& grammar) {
  const ToolChoice& choice = request.tool_choice;
  if (!choice.forced && !request.answer_schema.empty()) {
    const Status read = grammar.allow_json(request.answer_schema);
    if (!read.ok()) return read.error().within("the answer's schema");
  }
  bool has_tool = false;
  for (const chat::Tool& tool : request.conversation.tools) {
    if (!request.conversation.may_call_tools) break;
    if (!choice.name.empty() && tool.name != choice.name) continue;
    if (may_be_text(request) && !is_strict(tool)) continue;
    VARVE_TRY(grammar.add_tool(tool, request.custom_tools.contains(tool.name)));
    has_tool = true;
  }
  if (choice.forced && !has_tool) {
    return make_error(ErrorCode::invalid_input,
                      "'tool_choice' asks for {:.100}, but 'tools' has none",
                      choice.name.empty() ? "a tool" : choice.name);
  }
  if (may_be_text(request)) {
    grammar.allow_text();
  } else {
    grammar.allow_calls(choice.parallel && choice.name.empty());
  }
  return grammar.finish();
}

}  // namespace

bool needs_grammar(const GenerationRequest& request) {
  const chat::Conversation& conversation = request.conversation;
  const bool has_strict_tool =
      conversation.may_call_tools && std::ranges::any_of(conversation.tools, is_strict);
  return !may_be_text(request) || has_strict_tool;
}

Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax,
                                     Budget& budget) {
  if (!needs_grammar(request)) return wire::Grammar();
  const Budget::Share share(budget, schema::kMostCost);
  AnswerGrammar grammar(syntax, budget);
  Result<wire::Grammar> compiled = compile(request, grammar);
  if (budget.stopped()) return budget.shortfall();
  return compiled;
}

}  // namespace varve::api

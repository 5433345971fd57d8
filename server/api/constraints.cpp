#include "server/api/constraints.h"

#include "server/grammar/schema_rules.h"

namespace varve::api {
namespace {

using chat::CallSyntax;
using grammar::kEnd;
using grammar::State;

class AnswerGrammar {
 public:
  AnswerGrammar(chat::AnswerSyntax syntax, const std::atomic<bool>* abandoned)
      : syntax_(syntax), budget_(abandoned), json_(builder_) {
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

  void add_tool(const chat::Tool& tool) {
    if (builder_.full() || budget_.abandoned()) return;
    schema::Document document(schema::parse_value(tool.parameters).value_or(schema::Value()),
                              schema::Mode::loose, budget_);
    grammar::SchemaRules rules(builder_, json_, document);
    if (syntax_.calls == CallSyntax::tagged_xml) {
      builder_.call(builder_.literal(tool_, tool.name + ">\n"), rules.xml_arguments(), kEnd);
      return;
    }
    const char* key = syntax_.calls == CallSyntax::bare_json ? "parameters" : "arguments";
    builder_.call(
        builder_.literal(tool_, fmt::format(R"({}, "{}": )", schema::quote(tool.name), key)),
        rules.json_arguments(), kEnd);
  }

  void allow_calls(bool several) {
    if (syntax_.calls == CallSyntax::json_list) {
      const State list = builder_.literal(builder_.literal(answer_, chat::kCallListOpen), "[");
      builder_.literal(calls(list, R"({"name": )", "}", several ? ", " : ""), "]", kEnd);
    } else if (syntax_.calls == CallSyntax::bare_json) {
      builder_.skip(calls(answer_, R"({"name": )", "}", ""), kEnd);
    } else {
      const bool is_xml = syntax_.calls == CallSyntax::tagged_xml;
      builder_.skip(
          calls(answer_, is_xml ? "<tool_call>\n<function=" : "<tool_call>\n{\"name\": ",
                is_xml ? "</function>\n</tool_call>" : "}\n</tool_call>", several ? "\n" : ""),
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
  schema::Budget budget_;
  grammar::Builder builder_;
  grammar::JsonRules json_;
  State answer_ = builder_.state();  // after the reasoning
  State tool_ = builder_.state();    // a rule: a call's name and arguments
};

Result<wire::Grammar> compile(const GenerationRequest& request, AnswerGrammar& grammar) {
  const ToolChoice& choice = request.tool_choice;
  if (!choice.forced) {
    const Status read = grammar.allow_json(request.answer_schema);
    if (!read.ok()) return read.error().within("the answer's schema");
  }
  bool has_tool = false;
  for (const chat::Tool& tool : request.conversation.tools) {
    if (!request.conversation.may_call_tools) break;
    if (!choice.name.empty() && tool.name != choice.name) continue;
    grammar.add_tool(tool);
    has_tool = true;
  }
  if (choice.forced && !has_tool) {
    return make_error(ErrorCode::invalid_input,
                      "'tool_choice' asks for {:.100}, but 'tools' has none",
                      choice.name.empty() ? "a tool" : choice.name);
  }
  grammar.allow_calls(choice.parallel && choice.name.empty());
  return grammar.finish();
}

}  // namespace

Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax,
                                     const std::atomic<bool>* abandoned) {
  if (!request.tool_choice.forced && request.answer_schema.empty()) return wire::Grammar();
  AnswerGrammar grammar(syntax, abandoned);
  Result<wire::Grammar> compiled = compile(request, grammar);
  if (abandoned != nullptr && *abandoned) return Error{ErrorCode::closed, "the client has gone"};
  return compiled;
}

}  // namespace varve::api

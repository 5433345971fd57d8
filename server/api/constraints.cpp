#include "server/api/constraints.h"

#include "server/api/json_schema.h"
#include "server/chat/json_text.h"

namespace varve::api {
namespace {

using chat::CallSyntax;
using grammar::kEnd;
using grammar::State;
using Unsupported = SchemaCompiler::Unsupported;

class AnswerGrammar {
 public:
  explicit AnswerGrammar(chat::AnswerSyntax syntax) : syntax_(syntax), json_(builder_) {
    if (syntax.reasoning != chat::Reasoning::open) builder_.skip(grammar::kStart, answer_);
    if (syntax.reasoning == chat::Reasoning::none) return;
    const bool opened = syntax.reasoning == chat::Reasoning::open;
    const State reasoning = builder_.literal(grammar::kStart, opened ? "" : chat::kThinkOpen);
    builder_.one_of(builder_.until(reasoning, chat::kThinkClose), {"", "\n", "\n\n"}, answer_);
  }

  Status allow_json(std::string_view schema) {
    return read_json(schema, [&](const Field& root) {
      SchemaCompiler compiler(builder_, json_, root, Unsupported::refuse);
      builder_.call(answer_, compiler.rule(root), kEnd);
    });
  }

  void allow_calls(bool several) {
    if (syntax_.calls == CallSyntax::json_list) {
      const State list = builder_.literal(builder_.literal(answer_, chat::kCallListOpen), "[");
      const State item = builder_.call(list, call_);
      builder_.literal(item, "]", kEnd);
      if (several) builder_.call(builder_.literal(item, ", "), call_, item);
      return;
    }
    const State done = builder_.call(answer_, call_);
    builder_.skip(done, kEnd);
    if (several && syntax_.calls != CallSyntax::bare_json) {
      builder_.call(builder_.literal(done, "\n"), call_, done);
    }
  }

  // Agents' schemas are full of keywords that they check themselves, so those are passed over.
  Status add_tool(const chat::Tool& tool) {
    return read_json(tool.parameters.empty() ? "{}" : tool.parameters, [&](const Field& root) {
      SchemaCompiler compiler(builder_, json_, root, Unsupported::ignore);
      if (syntax_.calls == CallSyntax::tagged_xml) return add_xml_call(tool.name, root, compiler);
      const bool tagged = syntax_.calls == CallSyntax::tagged_json;
      const State name = builder_.literal(
          call_, fmt::format(R"({}{{"name": {}, "{}": )", tagged ? "<tool_call>\n" : "",
                             chat::quote_json(tool.name),
                             syntax_.calls == CallSyntax::bare_json ? "parameters" : "arguments"));
      builder_.literal(builder_.call(name, compiler.object_rule(root)),
                       tagged ? "}\n</tool_call>" : "}", kEnd);
    });
  }

  Result<wire::Grammar> finish() { return builder_.finish(); }

 private:
  void add_xml_call(const std::string& name, const Field& schema, SchemaCompiler& compiler) {
    State at = builder_.literal(call_, fmt::format("<tool_call>\n<function={}>\n", name));
    for (const SchemaCompiler::Property& property : SchemaCompiler::properties(schema)) {
      const State value = builder_.literal(at, fmt::format("<parameter={}>\n", property.name));
      const State next = builder_.call(value, compiler.rule(property.schema, "\n</parameter>\n"));
      if (!property.required) builder_.skip(at, next);
      at = next;
    }
    builder_.literal(at, "</function>\n</tool_call>", kEnd);
  }

  chat::AnswerSyntax syntax_;
  grammar::Builder builder_;
  grammar::JsonRules json_;
  State answer_ = builder_.state();  // after the reasoning
  State call_ = builder_.state();    // a rule
};

}  // namespace

Result<wire::Grammar> answer_grammar(const GenerationRequest& request, chat::AnswerSyntax syntax) {
  const ToolChoice& choice = request.tool_choice;
  if (!choice.forced && request.answer_schema.empty()) return wire::Grammar();
  AnswerGrammar grammar(syntax);
  if (!choice.forced) {
    const Status read = grammar.allow_json(request.answer_schema);
    if (!read.ok()) return read.error().within("the answer's schema");
  }
  bool has_tool = false;
  for (const chat::Tool& tool : request.conversation.tools) {
    if (!request.conversation.may_call_tools) break;
    if (!choice.name.empty() && tool.name != choice.name) continue;
    const Status read = grammar.add_tool(tool);
    if (!read.ok()) return read.error().within(fmt::format("the schema of {:.100}", tool.name));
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

}  // namespace varve::api

#include "server/api/custom_tools.h"

#include "server/api/json.h"
#include "server/api/request.h"
#include "server/schema/lark.h"

namespace varve::api {

chat::Tool read_custom_tool(const Field& tool) {
  chat::Tool result{
      tool["name"].required().text(), tool["description"].text(),
      R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})"};
  // Chat Completions nests it under its type, and Responses does not.
  const Field format = tool["format"];
  const Field grammar = format["grammar"].present() ? format["grammar"] : format;
  const Field definition = grammar["definition"];
  if (!definition.present()) return result;
  append_part(result.description, "The input follows this grammar:\n" + definition.text());
  // It stays with the tool, in a few copies.
  if (!tool.budget().keep(3 * schema::most_pattern_bytes(definition.text()))) {
    definition.reject("is too large: " + tool.budget().shortfall().message);
    return result;
  }
  const Result<std::string> pattern = grammar["syntax"].text() == "regex"
                                          ? definition.text()
                                          : schema::lark_to_pattern(definition.text());
  if (!pattern.ok()) {
    definition.reject("is not supported: it has " + pattern.error().message);
    return result;
  }
  Json strict = Json::parse(result.parameters);
  strict["properties"]["input"]["pattern"] = fmt::format("^({})$", *pattern);
  result.strict_schema = to_text(strict);
  return result;
}

std::string custom_arguments(const Field& input) { return to_text({{"input", input.text()}}); }

std::string custom_input(const chat::ToolCall& call) {
  const Json arguments = Json::parse(call.arguments, nullptr, /*allow_exceptions=*/false);
  const auto input = arguments.find("input");
  if (input == arguments.end()) return call.arguments;
  return input->is_string() ? input->get<std::string>() : to_text(*input);
}

}  // namespace varve::api

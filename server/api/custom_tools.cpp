#include "server/api/custom_tools.h"

#include <nlohmann/json.hpp>

#include "server/api/request.h"

namespace varve::api {

chat::Tool read_custom_tool(const Field& tool, const Field& grammar) {
  chat::Tool result{
      tool["name"].required().text(), tool["description"].text(),
      R"({"type":"object","properties":{"input":{"type":"string"}},"required":["input"]})"};
  if (grammar.present()) {
    append_part(result.description, "The input follows this grammar:\n" + grammar.text());
  }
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

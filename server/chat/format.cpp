#include "server/chat/format.h"

#include "server/chat/json_text.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

// Empty if the template is of no known family.
std::string_view recognise(std::string_view source) {
  if (contains(source, "<|start_header_id|>") && contains(source, "<|eot_id|>")) return "llama3";
  if (!contains(source, "<|im_start|>") || contains(source, "<|im_sep|>")) return "";
  if (!contains(source, "<function=")) return contains(source, "<think>") ? "qwen3" : "chatml";
  // Other templates with this call syntax list their tools in XML.
  if (!contains(source, "<think>") || contains(source, "<parameters>")) return "";
  return contains(source, "reasoning_effort") ? "flash-next" : "qwen3.5";
}

}  // namespace

Result<std::unique_ptr<Format>> make_format(std::string_view name, std::string_view chat_template) {
  const std::string_view recognised = recognise(chat_template);
  if (name == "auto") name = recognised;
  const std::string_view details = name == recognised ? chat_template : "";
  if (name == "llama3") return make_llama3_format(details);
  if (name == "chatml" || name == "qwen3" || name == "qwen3.5" || name == "flash-next") {
    return make_chatml_format(name, details);
  }
  const std::string problem = !name.empty()           ? fmt::format("'{}' is no chat format", name)
                              : chat_template.empty() ? "the model file has no chat template"
                                                      : "the model's chat template is not known";
  return make_error(ErrorCode::unsupported,
                    "{}; name the nearest with --chat-format: chatml, qwen3, qwen3.5, flash-next "
                    "or llama3",
                    problem);
}

std::string tool_json(const Tool& tool, int indent) {
  std::string json = R"({"type": "function", "function": {"name": )" + quote_json(tool.name);
  if (!tool.description.empty()) json += R"(, "description": )" + quote_json(tool.description);
  if (const auto parameters = spaced_json(tool.parameters)) {
    json += R"(, "parameters": )" + *parameters;
  }
  json += "}}";
  return indent == 0 ? json : spaced_json(json, indent).value_or(json);
}

std::string arguments_json(const ToolCall& call) {
  return trim(call.arguments).empty() ? "{}" : spaced_json(call.arguments).value_or(call.arguments);
}

}  // namespace varve::chat

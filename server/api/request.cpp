#include "server/api/request.h"

#include <algorithm>
#include <map>

#include "engine/protocol/values.h"

namespace varve::api {
namespace {

std::vector<wire::LogitBias> read_logit_bias(const Field& biases) {
  std::map<wire::TokenId, float> by_token;
  for (const auto& [key, bias] : biases.members()) {
    const Result<int64_t> token = parse_integer(key);
    if (!token.ok() || *token < 0 || *token > INT32_MAX) {
      bias.reject("does not name a token id");
      break;
    }
    by_token[static_cast<wire::TokenId>(*token)] = bias.number(-100, 100).value_or(0);
  }
  std::vector<wire::LogitBias> result;
  result.reserve(by_token.size());
  for (const auto& [token, bias] : by_token) result.push_back({token, bias});
  return result;
}

// Chat Completions nests the name under the type, and Responses does not.
std::string read_tool_name(const Field& reference) {
  const Field nested = reference[reference["type"].text()];
  const Field named = nested.present() ? nested : reference;
  return flat_name(named["namespace"].text(), named["name"].required().text());
}

// Only a model that does not see the other tools can be kept from calling them.
void keep_only(const Field& allowed, std::vector<chat::Tool>& tools) {
  std::map<std::string, bool> is_kept;
  std::set<std::string> groups;
  for (const chat::Tool& tool : tools) is_kept[tool.name] = false;
  for (const Field& reference : allowed.items()) {
    const std::string type = reference["type"].required().text();
    if (type == "namespace") {
      const std::string group = flat_name(reference["name"].required().text(), "");
      if (!groups.insert(group).second) continue;
      for (auto it = is_kept.lower_bound(group);
           it != is_kept.end() && it->first.starts_with(group); ++it) {
        it->second = true;
      }
    } else if (type == "function" || type == "custom") {
      const auto found = is_kept.find(read_tool_name(reference));
      if (found == is_kept.end()) return reference.reject("is not among 'tools'");
      found->second = true;
    }
  }
  std::erase_if(tools, [&](const chat::Tool& tool) { return !is_kept[tool.name]; });
}

}  // namespace

chat::SamplingChoices read_sampling(const Field& body) {
  const Field repeat =
      body["repeat_penalty"].present() ? body["repeat_penalty"] : body["repetition_penalty"];
  chat::SamplingChoices sampling{.seed = body["seed"].integer(),
                                 .temperature = body["temperature"].number(0, 100),
                                 .top_k = body["top_k"].integer(-1, INT32_MAX),
                                 .top_p = body["top_p"].number(0, 1),
                                 .min_p = body["min_p"].number(0, 1),
                                 .presence_penalty = body["presence_penalty"].number(-2, 2),
                                 .frequency_penalty = body["frequency_penalty"].number(-2, 2),
                                 .repeat_penalty = repeat.number(0.01, 100),
                                 .logit_bias = read_logit_bias(body["logit_bias"])};
  // Other servers' ways to say "any seed" and "keep all".
  if (sampling.seed == -1) sampling.seed.reset();
  if (sampling.top_k == -1) sampling.top_k = 0;
  return sampling;
}

std::vector<std::string> read_stop_strings(const Field& stop) {
  const std::vector<Field> items = stop.is_text() ? std::vector{stop} : stop.items();
  if (items.size() > kMaxStopStrings) {
    stop.reject(fmt::format("has {} strings; the limit is {}", items.size(), kMaxStopStrings));
  }
  std::vector<std::string> strings;
  for (const Field& item : items) {
    strings.push_back(item.text());
    if (strings.back().size() > kMaxStopBytes) {
      item.reject(fmt::format("is longer than {} bytes", kMaxStopBytes));
    }
  }
  return strings;
}

void read_effort(const Field& effort, chat::Conversation& conversation) {
  if (!effort.present()) return;
  conversation.effort = chat::effort_named(effort.text());
  if (!conversation.effort) effort.expected("none, minimal, low, medium, high, xhigh or max");
  conversation.thinking = conversation.effort != Effort::none;
}

chat::Tool read_tool(const Field& tool, std::string_view schema_key) {
  const Field schema = tool[schema_key];
  if (schema.present() && !schema.is_object()) schema.expected("an object");
  chat::Tool result{tool["name"].required().text(), tool["description"].text(), schema.json_text()};
  if (tool["strict"].boolean() == true) {
    result.strict_schema =
        schema.present() ? result.parameters : R"({"additionalProperties":false})";
  }
  return result;
}

void keep_latest_definitions(std::vector<chat::Tool>& tools) {
  std::map<std::string, size_t> places;
  for (chat::Tool& tool : std::exchange(tools, {})) {
    const size_t place = places.emplace(tool.name, tools.size()).first->second;
    tools.resize(std::max(tools.size(), place + 1));
    tools[place] = std::move(tool);
  }
}

std::string flat_name(const std::string& group, const std::string& name) {
  return group.empty() ? name : group + "__" + name;
}

void read_openai_tool_choice(const Field& body, GenerationRequest& request) {
  request.tool_choice.parallel = body["parallel_tool_calls"].boolean().value_or(true);
  Field choice = body["tool_choice"];
  if (!choice.present()) return;
  std::string mode = choice.is_object() ? choice["type"].required().text() : choice.text();
  if (choice.is_object() && mode == "allowed_tools") {
    const Field allowed = choice[mode].present() ? choice[mode] : choice;
    keep_only(allowed["tools"].required(), request.conversation.tools);
    request.conversation.withholds_tools = true;
    choice = allowed["mode"].required();
    mode = choice.text();
  }
  if (choice.is_object() && (mode == "function" || mode == "custom")) {
    request.tool_choice.name = read_tool_name(choice);
  } else if (mode != "auto" && mode != "none" && mode != "required") {
    choice.expected("auto, none, required, a function or allowed_tools");
  }
  request.conversation.may_call_tools = mode != "none";
  request.tool_choice.forced = mode != "none" && mode != "auto";
}

std::string read_answer_schema(const Field& format, const Field& holder) {
  if (!format.present()) return "";
  const std::string type = format["type"].required().text();
  // llama.cpp takes a schema here too.
  if (type == "json_object" && format["schema"].present()) return format["schema"].json_text();
  if (type == "json_object") return R"({"type":"object"})";
  if (type == "json_schema") return holder["schema"].required().json_text();
  if (type != "text") format["type"].expected("text, json_object or json_schema");
  return "";
}

std::vector<Field> parts_of(const Field& content) {
  if (!content.present() || content.is_text()) return {};
  if (!content.is_array()) content.expected("a string or an array of parts");
  return content.items();
}

void append_part(std::string& text, std::string_view part) {
  if (!text.empty()) text += '\n';
  text += part;
}

void append_part(chat::Message& message, std::string_view part) {
  if (!message.pictures.empty() && message.pictures.back().offset == message.text.size()) {
    message.text += part;
  } else {
    append_part(message.text, part);
  }
}

void append_picture(chat::Message& message, std::string url) {
  message.pictures.push_back({message.text.size(), std::move(url)});
}

std::string unreadable_part(std::string_view type) {
  return fmt::format("[content of type {:.40}, which this model cannot read]", type);
}

void order_tool_results(std::vector<chat::Message>& messages) {
  const auto is_result = [](const chat::Message& next) { return next.role == chat::Role::tool; };
  for (auto turn = messages.begin(); turn != messages.end(); ++turn) {
    if (turn->tool_calls.size() < 2) continue;
    std::map<std::string_view, size_t> ranks;
    for (const chat::ToolCall& call : turn->tool_calls) ranks.emplace(call.id, ranks.size());
    const auto rank = [&](const chat::Message& result) {
      const auto found = ranks.find(result.call_id);
      return found == ranks.end() ? ranks.size() : found->second;
    };
    std::ranges::stable_sort(turn + 1, std::find_if_not(turn + 1, messages.end(), is_result), {},
                             rank);
  }
}

}  // namespace varve::api

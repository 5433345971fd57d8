#include <nlohmann/json.hpp>

#include "sim/clients/apis.h"
#include "sim/clients/http_response.h"
#include "sim/clients/pictures.h"

namespace varve::sim {
namespace {

using Json = nlohmann::json;

Json picture_part(Api api, int64_t picture, bool damaged) {
  std::string data = picture_base64(picture);
  if (damaged) data.resize(data.size() / 8 * 4);
  const std::string url = "data:image/png;base64," + data;
  if (api == Api::responses) return {{"type", "input_image"}, {"image_url", url}};
  if (api == Api::chat) return {{"type", "image_url"}, {"image_url", {{"url", url}}}};
  return {{"type", "image"},
          {"source", {{"type", "base64"}, {"media_type", "image/png"}, {"data", data}}}};
}

Json content_of(const Client& client, std::string_view text, int64_t picture, bool damaged) {
  if (picture == 0) return text;
  Json parts = Json::array();
  if (client.picture_place != PicturePlace::end) {
    parts.push_back(picture_part(client.api, picture, damaged));
  }
  parts.push_back({{"type", client.api == Api::responses ? "input_text" : "text"}, {"text", text}});
  if (client.picture_place != PicturePlace::start) {
    parts.push_back(picture_part(client.api, picture % kPictures + 1, damaged));
  }
  return parts;
}

// An answer that ended with a call, as each API's agents send it back.
void add_call(const Client& client, const Exchange& exchange, const std::string& id,
              Json& messages) {
  constexpr std::string_view kArguments = R"({"all":true})";
  const std::string text = client.prefill + exchange.answer;
  if (client.api == Api::chat) {
    const Json function = {{"name", kToolName}, {"arguments", kArguments}};
    const Json call = {{"id", id}, {"type", "function"}, {"function", function}};
    messages.push_back({{"role", "assistant"},
                        {"content", text.empty() ? Json() : Json(text)},
                        {"reasoning_content", exchange.reasoning},
                        {"tool_calls", Json::array({call})}});
  } else if (client.api == Api::responses) {
    const Json reasoning = {{"type", "reasoning_text"}, {"text", exchange.reasoning}};
    messages.push_back({{"type", "reasoning"}, {"content", Json::array({reasoning})}});
    messages.push_back({{"role", "assistant"}, {"content", text}});
    messages.push_back({{"type", "function_call"},
                        {"call_id", id},
                        {"name", kToolName},
                        {"arguments", kArguments}});
  } else {
    const Json blocks = {
        {{"type", "thinking"}, {"thinking", exchange.reasoning}, {"signature", ""}},
        {{"type", "text"}, {"text", text}},
        {{"type", "tool_use"},
         {"id", id},
         {"name", kToolName},
         {"input", Json::parse(kArguments)}}};
    messages.push_back({{"role", "assistant"}, {"content", blocks}});
  }
}

Json result_of_call(Api api, const std::string& id, const Json& content) {
  if (api == Api::chat) return {{"role", "tool"}, {"tool_call_id", id}, {"content", content}};
  if (api == Api::responses) {
    return {{"type", "function_call_output"}, {"call_id", id}, {"output", content}};
  }
  const Json result = {{"type", "tool_result"}, {"tool_use_id", id}, {"content", content}};
  return {{"role", "user"}, {"content", Json::array({result})}};
}

Json messages_of(const Question& question, bool with_system) {
  const Client& client = question.client;
  Json messages = Json::array();
  std::string open_call;
  const auto add = [&](const char* role, const Json& content) {
    messages.push_back({{"role", role}, {"content", content}});
  };
  const auto ask = [&](const Json& content) {
    if (open_call.empty()) return add("user", content);
    messages.push_back(result_of_call(client.api, open_call, content));
  };
  if (with_system && !question.system.empty()) add("system", question.system);
  for (const Exchange& exchange : question.past) {
    ask(content_of(client, exchange.question, exchange.picture, client.odd_history));
    if (client.tool_history) {
      open_call = fmt::format("call_{}", messages.size());
      add_call(client, exchange, open_call, messages);
    } else {
      add("assistant", client.prefill + exchange.answer);
    }
    if (client.odd_history) add("system", "0");
  }
  ask(content_of(client, question.text, question.picture, false));
  if (!client.prefill.empty()) add("assistant", client.prefill);
  return messages;
}

std::string_view fill_chat(const Question& question, Json& body) {
  body["messages"] = messages_of(question, true);
  body[question.max_tokens > 0 ? "max_tokens" : "n_predict"] = question.max_tokens;
  body["stop"] = question.client.stop;
  body["chat_template_kwargs"] = {{"enable_thinking", question.client.thinking}};
  if (question.client.stream) body["stream_options"] = {{"include_usage", true}};
  if (question.client.reasoning_budget) {
    body["reasoning_budget_tokens"] = *question.client.reasoning_budget;
  }
  if (question.client.ends_early) body["logit_bias"] = {{std::to_string(question.end_token), 9}};
  if (question.client.form == Form::json) body["response_format"] = {{"type", "json_object"}};
  if (question.client.form == Form::call) {
    const Json function = {{"name", kToolName},
                           {"parameters", Json::parse(kToolParameters)},
                           {"strict", question.client.stream}};
    body["tools"].push_back({{"type", "function"}, {"function", function}});
    body["tool_choice"] = "required";
  }
  return "/v1/chat/completions";
}

std::string_view fill_responses(const Question& question, Json& body) {
  body["input"] = messages_of(question, true);
  if (question.max_tokens > 0) body["max_output_tokens"] = question.max_tokens;
  if (question.max_tokens == 0) body["prompt_cache_options"] = {{"prewarm", true}};
  body["reasoning"] = {{"effort", question.client.thinking ? "high" : "none"}};
  body["store"] = false;
  if (question.client.form == Form::call) {
    body["tools"].push_back(
        {{"type", "function"}, {"name", kToolName}, {"parameters", Json::parse(kToolParameters)}});
    body["tool_choice"] = "required";
  }
  return "/v1/responses";
}

std::string_view fill_messages(const Question& question, Json& body) {
  if (!question.system.empty()) body["system"] = question.system;
  body["messages"] = messages_of(question, false);
  body["max_tokens"] = question.max_tokens;
  body["stop_sequences"] = question.client.stop;
  body["thinking"] = {{"type", question.client.thinking ? "adaptive" : "disabled"}};
  if (question.client.form == Form::call) {
    body["tools"].push_back({{"name", kToolName}, {"input_schema", Json::parse(kToolParameters)}});
    body["tool_choice"] = {{"type", "any"}};
  }
  return "/v1/messages";
}

// The conversation is the file that is being edited, and the system prompt another one.
std::string_view fill_raw(const Question& question, Json& body) {
  const Client& client = question.client;
  body["stop"] = client.stop;
  body["n_indent"] = client.least_indent;
  body["t_max_predict_ms"] = client.line_time / 1ms;
  if (client.least_indent > 0 || client.line_time > 0s) {
    body["logit_bias"] = {{std::to_string('\n'), 6}};  // a byte's token is its value
  }
  std::string file;
  for (const Exchange& exchange : question.past) file += exchange.question + exchange.answer;
  if (client.api != Api::infill)
    body["prompt"] = fmt::format("{}{}{}", question.system, file, question.text);
  if (client.api == Api::llama_completion) {
    body["n_predict"] = question.max_tokens;
    return "/completion";
  }
  if (client.api == Api::completions) {
    body["max_tokens"] = question.max_tokens;
    if (question.past.size() % 2 == 1) body["suffix"] = "9";
    if (client.stream) body["stream_options"] = {{"include_usage", true}};
    return "/v1/completions";
  }
  body.update({{"input_prefix", file}, {"prompt", question.text}, {"input_suffix", "9"}});
  if (!question.system.empty()) body["input_extra"].push_back({{"text", question.system}});
  body["n_predict"] = question.max_tokens;
  if (client.sampler == Sampler::model_default && !client.ignore_eos &&
      !body.contains("logit_bias")) {
    // Few enough that an untrained model is sometimes sure of one.
    body.update({{"samplers", {"top_k", "top_p", "infill"}}, {"top_k", 4}, {"top_p", 0.99}});
  }
  return "/infill";
}

}  // namespace

std::string write_request(const Question& question) {
  const Client& client = question.client;
  Json body = {{"model", "any"}, {"stream", client.stream}};
  if (!client.cache_salt.empty()) body["cache_salt"] = client.cache_salt;
  if (!client.prefill.empty() && client.api != Api::messages) body["continue_final_message"] = true;
  if (!client.cache_prompt) body["cache_prompt"] = false;
  if (client.choices > 1) body["n"] = client.choices;
  if (client.ignore_eos) body["ignore_eos"] = true;
  if (client.sampler == Sampler::greedy) body["temperature"] = 0;
  if (client.sampler == Sampler::penalised) {
    body.update({{"temperature", 1}, {"top_p", 0.9}, {"top_k", 50}, {"presence_penalty", 0.5}});
    body.update({{"frequency_penalty", 0.5}, {"repeat_penalty", 1.2}});
  }
  const std::string_view path = is_raw(client.api)             ? fill_raw(question, body)
                                : client.api == Api::chat      ? fill_chat(question, body)
                                : client.api == Api::responses ? fill_responses(question, body)
                                                               : fill_messages(question, body);
  return http_request(path, body.dump(), client.key);
}

}  // namespace varve::sim

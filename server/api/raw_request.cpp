#include "server/api/raw_request.h"

#include <algorithm>

#include "kernels/ops/sampling.h"
#include "server/api/common_fields.h"

namespace varve::api {
namespace {

constexpr std::string_view kUseChat = "use /v1/chat/completions";

constexpr auto kRefusedInRawRequests = std::to_array<RefusedField>({
    {"messages", "[]", kUseChat},
    {"tools", "[]", kUseChat},
    {"image_data", "[]", kUseChat},
    {"reasoning_budget_tokens", "-1", kUseChat},
    {"thinking_budget_tokens", "-1", kUseChat},
    {"preserved_tokens", "[]"},
    {"grammar_lazy", "false"},
    {"prompt_embeds", ""},
});

// llama.cpp's list of the samplers to apply. Those that it leaves out have no effect.
void read_samplers(const Field& list, GenerationRequest& request) {
  if (!list.present()) return;
  constexpr auto kOrder = std::to_array<std::string_view>(
      {"penalties", "temperature", "top_k", "top_p", "min_p", "infill"});
  std::set<std::string_view> named;
  const auto* next = kOrder.begin();
  for (const Field& item : list.items()) {
    next = std::find(next, kOrder.end(), item.text());
    if (next == kOrder.end()) {
      return list.reject(
          "may have penalties, temperature, top_k, top_p, min_p and infill, in that order");
    }
    named.insert(*next++);
  }
  chat::SamplingChoices& sampling = request.sampling;
  if (!named.contains("penalties")) sampling.drop_penalties();
  if (!named.contains("temperature")) sampling.temperature = 1;
  if (!named.contains("top_k")) sampling.top_k = 0;
  if (!named.contains("top_p")) sampling.top_p = 1;
  if (!named.contains("min_p")) sampling.min_p = 0;
  request.samples_for_infill = named.contains("infill");
  if (!request.samples_for_infill) return;

  // The sampler sees only the likeliest tokens, as the model itself ranks them.
  sampling.top_k = sampling.top_k.value_or(ops::kMaxAlternatives);
  if (sampling.top_k < 1 || sampling.top_k > ops::kMaxAlternatives) {
    list.reject(fmt::format("has infill, which needs a top_k from 1 to {}", ops::kMaxAlternatives));
  }
  if (named.contains("penalties") || named.contains("temperature") ||
      !sampling.logit_bias.empty() || request.ignores_end || !request.answer_schema.empty()) {
    list.reject(
        "has infill, which cannot go with penalties, temperature, 'logit_bias', 'ignore_eos' or a "
        "schema");
  }
}

// After the prompts have been read.
void read_raw_fields(const Field& body, GenerationRequest& request) {
  refuse_fields(body, kRefusedInRawRequests);
  read_choices(body, request);
  if (std::ssize(request.raw_prompts) * request.choices > kMaxChoices) {
    body["prompt"].reject(fmt::format("and 'n' ask for more than {} answers", kMaxChoices));
  }
  for (const Field& limit : {body["max_tokens"], body["max_completion_tokens"]}) {
    if (limit.present()) request.max_tokens = read_limit(limit);
  }
  request.answer_schema =
      read_answer_schema(body["response_format"], body["response_format"]["json_schema"]);
  read_generation_fields(body, request);
  read_samplers(body["samplers"], request);

  if (const auto count = body["logprobs"].integer(0, kMaxLogprobs)) request.logprobs = count;
  if (const auto count = body["n_probs"].integer(0, kMaxLogprobs); count > 0) {
    request.logprobs = count;
  }
  request.line_limits.least_indent = body["n_indent"].integer(0).value_or(0);
  if (const auto time = body["t_max_predict_ms"].integer(-1, INT32_MAX); time > 0) {
    request.line_limits.time = *time * 1ms;
  }
  const bool adds_bos = body["add_special_tokens"].boolean().value_or(true);
  for (chat::RawPrompt& prompt : request.raw_prompts) prompt.adds_bos = adds_bos;
}

}  // namespace

chat::RawText read_raw_text(const Field& text) {
  if (text.is_text()) return {text.text()};
  if (text.present() && !text.is_array()) text.expected("a string, or an array with token ids");
  chat::RawText pieces;
  for (const Field& item : text.items()) {
    if (item.is_text()) {
      pieces.emplace_back(item.text());
    } else {
      pieces.emplace_back(
          static_cast<wire::TokenId>(item.required().integer(0, INT32_MAX).value_or(0)));
    }
  }
  return pieces;
}

GenerationRequest read_completion_request(const Field& body) {
  GenerationRequest request;
  const Field prompt = body["prompt"].required();
  // An array with an id in it is one prompt, and any other has several.
  std::vector<Field> prompts = prompt.is_array() ? prompt.items() : std::vector<Field>();
  const auto is_prompt = [](const Field& item) { return item.is_text() || item.is_array(); };
  if (prompts.empty() || !std::ranges::all_of(prompts, is_prompt)) prompts = std::vector{prompt};
  prompts.erase(prompts.begin() + std::min(std::ssize(prompts), kMaxChoices + 1), prompts.end());
  for (const Field& one : prompts) request.raw_prompts.push_back({read_raw_text(one)});

  // Some clients send an empty one with every request.
  if (std::string suffix = body["suffix"].text(); !suffix.empty()) {
    if (prompts.size() > 1) body["suffix"].reject("cannot go with several prompts");
    request.raw_prompts.front().suffix = {{std::move(suffix)}};
  }
  read_raw_fields(body, request);
  return request;
}

GenerationRequest read_infill_request(const Field& body) {
  chat::EditorContext editor{.line_start = body["prompt"].text()};
  for (const Field& file : body["input_extra"].items()) {
    editor.files.push_back({file["filename"].present() ? file["filename"].text() : "tmp",
                            file["text"].required().text()});
  }
  GenerationRequest request;
  request.raw_prompts.push_back({read_raw_text(body["input_prefix"].required()),
                                 read_raw_text(body["input_suffix"].required()),
                                 std::move(editor)});
  if (body["suffix"].present()) body["suffix"].reject("is called 'input_suffix' here");
  read_raw_fields(body, request);
  return request;
}

}  // namespace varve::api

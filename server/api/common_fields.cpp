#include "server/api/common_fields.h"

#include <algorithm>

namespace varve::api {
namespace {

constexpr std::string_view kOwnSamplers = "varve samples by temperature, top_k, top_p and min_p";
constexpr std::string_view kUseSchema = "use a JSON schema";

constexpr auto kRefusedEverywhere = std::to_array<RefusedField>({
    // llama.cpp's
    {"typical_p", "1", kOwnSamplers},
    {"typ_p", "1", kOwnSamplers},
    {"tfs_z", "1", kOwnSamplers},
    {"top_a", "0", kOwnSamplers},
    {"top_n_sigma", "0 -1", kOwnSamplers},
    {"xtc_probability", "0", kOwnSamplers},
    {"dynatemp_range", "0", kOwnSamplers},
    {"dry_multiplier", "0", kOwnSamplers},
    {"mirostat", "0", kOwnSamplers},
    {"adaptive_target", "-1", kOwnSamplers},
    {"min_keep", "0 1", kOwnSamplers},
    {"grammar", R"("")", kUseSchema},
    {"lora", "[]"},
    {"post_sampling_probs", "false"},
    {"reasoning_format", R"("auto" "deepseek")", "reasoning always comes apart from the answer"},
    {"reasoning_budget_message", R"("")"},
    {"reasoning_budget_start_tag", R"("<think>")"},
    {"reasoning_budget_end_tag", R"("</think>")"},
    {"reasoning_budget_end_tags", R"(["</think>"])"},
    // vLLM's
    {"best_of", "1"},
    {"use_beam_search", "false"},
    {"min_tokens", "0"},
    {"stop_token_ids", "[]", "use stop"},
    {"include_stop_str_in_output", "false"},
    {"skip_special_tokens", "true"},
    {"bad_words", "[]", "use logit_bias"},
    {"allowed_token_ids", "", "use logit_bias"},
    {"truncate_prompt_tokens", ""},
    {"prompt_logprobs", ""},
    {"structured_outputs", "{}", kUseSchema},
    {"guided_json", "", "use json_schema"},
    {"guided_regex", "", kUseSchema},
    {"guided_choice", "", kUseSchema},
    {"guided_grammar", "", kUseSchema},
    {"chat_template", "", "see --chat-format"},
    {"documents", "[]", "put it in chat_template_kwargs"},
});

constexpr auto kRefusedInConversations = std::to_array<RefusedField>({
    {"samplers", "", "varve applies penalties, temperature, top_k, top_p and min_p, in that order"},
    {"n_indent", "0"},
    {"t_max_predict_ms", "0 -1"},
    {"n_probs", "0", "use logprobs"},
    {"echo", "false"},
});

constexpr auto kChoiceFields = std::to_array<RefusedField>({{"n", "1"}, {"n_cmpl", "1"}});

void read_thinking(const Field& body, GenerationRequest& request) {
  chat::Conversation& conversation = request.conversation;
  read_effort(body["reasoning_effort"], conversation);
  const Field variables = body["chat_template_kwargs"];
  // Some templates have levels of their own, which reach them as they are.
  if (const Field effort = variables["reasoning_effort"];
      effort.is_text() && chat::effort_named(effort.text())) {
    read_effort(effort, conversation);
  }
  for (const Field& place : {body, variables}) {
    if (const auto thinking = place["enable_thinking"].boolean()) conversation.thinking = thinking;
    if (const auto keeps = place["preserve_thinking"].boolean())
      conversation.keeps_reasoning = keeps;
  }
  if (conversation.thinking == true && conversation.effort == Effort::none) {
    conversation.effort.reset();
  }
  for (const char* key : {"thinking_budget_tokens", "reasoning_budget_tokens"}) {
    if (const auto budget = read_limit(body[key])) request.reasoning_budget = budget;
  }
}

void read_template_variables(const Field& variables, chat::Conversation& conversation) {
  for (const char* name :
       {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"}) {
    if (variables[name].present()) variables[name].reject("is set by the server");
  }
  conversation.variables = variables.json_text();
  if (conversation.variables.size() > kMaxTemplateVariableBytes) {
    variables.reject(fmt::format("is longer than {} MiB", kMaxTemplateVariableBytes >> 20));
  }
}

void read_prompt_end(const Field& body, GenerationRequest& request) {
  using chat::PromptEnd;
  chat::Conversation& conversation = request.conversation;
  const Field continues = body["continue_final_message"];
  const Field opens_turn = body["add_generation_prompt"];
  if (continues.boolean() == false || opens_turn.boolean() == true) {
    conversation.ending = PromptEnd::new_turn;
  }
  if (continues.boolean() == true) {
    const chat::Message* last =
        conversation.messages.empty() ? nullptr : &conversation.messages.back();
    if (opens_turn.boolean() == true) continues.reject("contradicts 'add_generation_prompt'");
    if (last == nullptr || last->role != chat::Role::assistant || !last->tool_calls.empty()) {
      return continues.reject("needs a last message that is the assistant's, and has no calls");
    }
    conversation.ending = PromptEnd::continued;
  } else if (opens_turn.boolean() == false && conversation.ending == PromptEnd::new_turn) {
    conversation.ending = PromptEnd::nothing;
  }
  if (conversation.ending != PromptEnd::continued) return;
  const chat::Message& start = conversation.messages.back();
  if (start.text.empty() && start.reasoning.empty() && conversation.messages.size() > 1) {
    conversation.messages.pop_back();
    conversation.ending = PromptEnd::new_turn;
  } else if (request.tool_choice.forced || !request.answer_schema.empty()) {
    // A grammar starts at the answer's first byte.
    continues.reject(
        "(a last assistant message to continue) cannot go with an answer's schema or a forced "
        "'tool_choice'");
  }
}

// varve's penalties count the whole answer, where llama.cpp's count the last tokens.
void read_penalty_window(const Field& window, chat::SamplingChoices& sampling) {
  const bool is_penalised = sampling.repeat_penalty.value_or(1) != 1 ||
                            sampling.presence_penalty.value_or(0) != 0 ||
                            sampling.frequency_penalty.value_or(0) != 0;
  const std::optional<int64_t> tokens = read_limit(window);
  if (tokens == 0) {
    sampling.drop_penalties();
  } else if (tokens && is_penalised) {
    window.reject("is not supported: penalties count the whole answer");
  }
}

}  // namespace

void refuse_fields(const Field& holder, std::span<const RefusedField> fields) {
  for (const auto& [name, harmless, advice] : fields) {
    const Field field = holder[name];
    if (!field.present()) continue;
    std::string value = field.json_text();
    if (value.ends_with(".0")) value.resize(value.size() - 2);
    if (fmt::format(" {} ", harmless).find(" " + value + " ") != std::string::npos) continue;
    field.reject(fmt::format("{}{}{}",
                             harmless.empty() ? "is not supported"
                                              : fmt::format("must be {} or absent",
                                                            harmless.substr(0, harmless.find(' '))),
                             advice.empty() ? "" : ": ", advice));
  }
}

std::optional<int64_t> read_limit(const Field& limit) {
  const std::optional<int64_t> tokens = limit.integer(-1);
  return tokens == -1 ? std::nullopt : tokens;
}

void read_choices(const Field& body, GenerationRequest& request) {
  for (const RefusedField& field : kChoiceFields) {
    request.choices = body[field.name].integer(1, kMaxChoices).value_or(request.choices);
  }
}

void read_generation_fields(const Field& body, GenerationRequest& request) {
  refuse_fields(body, kRefusedEverywhere);
  request.stream = body["stream"].boolean().value_or(false);
  request.sampling = read_sampling(body);
  read_penalty_window(body["repeat_last_n"], request.sampling);
  if (body["stop"].present()) {
    if (!request.stop_strings.empty()) body["stop"].reject("cannot go with 'stop_sequences'");
    request.stop_strings = read_stop_strings(body["stop"]);
  }
  if (const std::optional<int64_t> limit = read_limit(body["n_predict"])) {
    request.max_tokens = std::min(*limit, request.max_tokens.value_or(*limit));
  }
  if (const Field schema = body["json_schema"]; schema.present()) {
    if (!request.answer_schema.empty()) schema.reject("is a second schema for the answer");
    request.answer_schema = schema.json_text();
  }
  request.ignores_end = body["ignore_eos"].boolean().value_or(false);
  request.reuses_cache = body["cache_prompt"].boolean().value_or(true);
}

void read_common_fields(const Field& body, GenerationRequest& request) {
  if (request.choices == 1) refuse_fields(body, kChoiceFields);
  refuse_fields(body, kRefusedInConversations);
  read_generation_fields(body, request);
  read_thinking(body, request);
  read_template_variables(body["chat_template_kwargs"], request.conversation);
  read_prompt_end(body, request);
}

}  // namespace varve::api

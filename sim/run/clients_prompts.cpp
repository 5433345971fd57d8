#include "sim/run/clients_prompts.h"

#include <nlohmann/json.hpp>

#include "server/pictures/file.h"
#include "sim/clients/pictures.h"

namespace varve::sim {
namespace {

Result<ClientsPrompt> write_raw(const Attempt& attempt, const chat::ChatModel& chat,
                                int64_t context) {
  const Asked& asked = *attempt.asked;
  std::string file;
  for (const Exchange& exchange : asked.past) file += exchange.question + exchange.answer;
  chat::RawPrompt raw;
  if (asked.client.api == Api::infill) {
    raw = {{file},
           chat::RawText{std::string("9")},
           chat::EditorContext{.line_start = attempt.question}};
    if (!asked.system.empty()) raw.editor->files.push_back({"tmp", asked.system});
  } else {
    raw.text = {asked.system + file + attempt.question};
    if (asked.client.api == Api::completions && asked.past.size() % 2 == 1)
      raw.suffix = {std::string("9")};
  }
  VARVE_ASSIGN(chat::RawTokens written, chat.raw().write(raw, context));
  return ClientsPrompt{std::move(written.tokens)};
}

Result<ClientsPrompt> write_chat(const Attempt& attempt, const chat::ChatModel& chat,
                                 pictures::Scale scale) {
  using chat::Role;
  const Asked& asked = *attempt.asked;
  const Client& client = asked.client;
  ClientsPrompt prompt;
  chat::Conversation conversation{.thinking = client.thinking};
  std::vector<chat::Message>& messages = conversation.messages;
  const auto show = [&](int64_t picture, size_t offset) -> Status {
    VARVE_ASSIGN(const pictures::File file, pictures::read_data_url(picture_url(picture), scale));
    messages.back().pictures.push_back(
        {.offset = offset, .tokens = static_cast<int32_t>(file.tokens.area())});
    prompt.picture_hashes.push_back(file.hash_low);
    return {};
  };
  std::string open_call;
  const auto ask = [&](const std::string& question, int64_t picture) -> Status {
    messages.push_back({.role = open_call.empty() ? Role::user : Role::tool,
                        .text = question,
                        .call_id = open_call});
    if (picture == 0) return {};
    if (client.picture_place != PicturePlace::end) VARVE_TRY(show(picture, 0));
    if (client.picture_place == PicturePlace::start) return {};
    return show(picture % kPictures + 1, question.size());
  };
  if (!asked.system.empty()) messages.push_back({Role::system, asked.system});
  for (const Exchange& exchange : asked.past) {
    VARVE_TRY(ask(exchange.question, exchange.picture));
    messages.push_back({Role::assistant, client.prefill + exchange.answer});
    if (client.tool_history) {
      open_call = fmt::format("call_{}", messages.size());
      messages.back().reasoning = exchange.reasoning;
      messages.back().tool_calls = {{open_call, std::string(kToolName), R"({"all":true})"}};
    }
    if (client.odd_history) messages.push_back({Role::system, "0"});
  }
  VARVE_TRY(ask(attempt.question, asked.picture));
  if (!client.prefill.empty()) {
    messages.push_back({Role::assistant, client.prefill});
    conversation.ending = chat::PromptEnd::continued;
  }
  if (client.api == Api::responses)
    conversation.effort = client.thinking ? Effort::high : Effort::none;
  if (client.form == Form::call) {
    conversation.tools.push_back(
        {std::string(kToolName), "", nlohmann::json::parse(kToolParameters).dump()});
  }
  VARVE_ASSIGN(chat::Prompt written, chat.render(conversation));
  prompt.tokens = std::move(written.tokens);
  prompt.boundaries = std::move(written.boundaries);
  return prompt;
}

bool has_unseen_picture(const Asked& asked, bool model_sees) {
  if (is_raw(asked.client.api)) return false;
  const bool has_earlier = std::ranges::any_of(asked.past, &Exchange::picture);
  return model_sees ? has_earlier && asked.client.odd_history : has_earlier || asked.picture != 0;
}

}  // namespace

std::map<size_t, ClientsPrompt> write_clients_prompts(const History& history,
                                                      const chat::ChatModel& chat,
                                                      const ModelFiles& model) {
  std::map<size_t, ClientsPrompt> prompts;
  const EngineOptions& options = history.options.engine;
  const pictures::Scale scale{model.token_side, static_cast<int32_t>(options.max_picture_tokens)};
  const bool model_sees = history.happened("encoder_planned");
  const auto serving = std::ranges::find(history.log, "serving", &LogLine::event);
  for (size_t index = 0; index < history.attempts.size(); ++index) {
    const Attempt& attempt = history.attempts[index];
    if (!attempt.asked || history.request_of(attempt, 0) == nullptr ||
        has_unseen_picture(*attempt.asked, model_sees)) {
      continue;
    }
    Result<ClientsPrompt> prompt =
        attempt.is_raw ? write_raw(attempt, chat, std::stoll(serving->field("max_context")))
                       : write_chat(attempt, chat, scale);
    // If it cannot be written, the server should not have submitted any.
    prompts[index] = prompt.ok() ? *std::move(prompt) : ClientsPrompt();
  }
  return prompts;
}

}  // namespace varve::sim

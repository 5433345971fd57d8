#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

bool prompt_holds_question(const Attempt& attempt, const EngineRequest& request,
                           const gguf::Vocabulary& vocabulary) {
  std::string prompt;
  for (const wire::TokenId token : request.submit.tokens) prompt += vocabulary.bytes[token];
  return prompt.rfind(attempt.question) != std::string::npos && prompt.ends_with(attempt.prefill);
}

void compare_text(const Attempt& attempt, const EngineRequest& request, const chat::ChatModel& chat,
                  Findings& findings) {
  chat::Conversation conversation{.thinking = attempt.thinking};
  if (attempt.form == Form::call) {
    conversation.tools.push_back({std::string(kToolName), "", std::string(kToolParameters)});
  }
  chat::AnswerSyntax syntax = chat.usual_syntax(attempt.thinking);
  if (!attempt.prefill.empty()) {
    conversation.messages.push_back({chat::Role::assistant, attempt.prefill});
    conversation.ending = chat::PromptEnd::continued;
    syntax.reasoning = chat::Reasoning::none;
  }
  chat::OutputParser parser = chat.parser(conversation, syntax, request.submit.stop_strings);
  for (const wire::Token& token : request.tokens) parser.feed(token);
  const auto compare = [&](const std::string& got, const std::string& due) {
    if (attempt.completed() ? got == due : due.starts_with(got)) return;
    findings.add(attempt.ended, "{} got '{}', but its tokens spell '{}'", attempt.client, got, due);
  };
  compare(attempt.reply.text, parser.message().text);
  compare(attempt.reply.reasoning, parser.message().reasoning);
  std::string calls;
  for (const chat::ToolCall& call : parser.message().tool_calls)
    calls += call.name + call.arguments;
  compare(attempt.reply.calls, calls);
  if (request.tokens.empty()) return;
  const wire::Finish finish = request.tokens.back().finish;
  if (finish == wire::Finish::stop_token && parser.lacks_answer()) {
    findings.add(attempt.ended, "the turn of {} ended inside its reasoning", attempt.client);
  }
  if (finish == wire::Finish::stop_string && parser.stop_string() == nullptr) {
    findings.add(attempt.ended, "the answer of {} has no stop string, but ended on one",
                 attempt.client);
  }
}

void compare_ending(const Attempt& attempt, const EngineRequest& request, Findings& findings) {
  const Reply& reply = attempt.reply;
  const wire::Finish finish =
      request.tokens.empty() ? wire::Finish::none : request.tokens.back().finish;
  if (finish == wire::Finish::none || reply.cut_by_limit != (finish == wire::Finish::length)) {
    findings.add(attempt.ended, "{} was told of an ending that the engine did not give",
                 attempt.client);
  }
  if (reply.prompt_tokens != request.submit.prompt_tokens ||
      reply.answer_tokens != std::ssize(request.tokens)) {
    findings.add(attempt.ended, "{} was told of {} + {} tokens, and there were {} + {}",
                 attempt.client, reply.prompt_tokens, reply.answer_tokens,
                 request.submit.prompt_tokens, request.tokens.size());
  }
}

void check_request_fields(const Attempt& attempt, const EngineRequest& request,
                          Findings& findings) {
  const Reply& reply = attempt.reply;
  if (!attempt.cache_prompt && request.resumed_at == 0 && request.reused_at_first.value_or(0) > 0) {
    findings.add(attempt.ended, "{} reused tokens in spite of cache_prompt", attempt.client);
  }
  const bool was_ended =
      !request.tokens.empty() && request.tokens.back().finish == wire::Finish::stop_token;
  if (attempt.ignore_eos && attempt.form == Form::text && was_ended) {
    findings.add(attempt.ended, "{} ended its answer in spite of ignore_eos", attempt.client);
  }
  const bool is_empty =
      (reply.text + reply.reasoning + reply.calls).empty() && reply.answer_tokens == 0;
  if (!attempt.wants_answer && (!is_empty || (attempt.completed() && !reply.cut_by_limit))) {
    findings.add(attempt.ended, "{} got an answer in spite of a limit of 0", attempt.client);
  }
}

}  // namespace

void check_texts(const History& history, const Reference& reference, Findings findings) {
  for (const Attempt& attempt : history.attempts) {
    const auto found = history.requests.find({attempt.server, attempt.id.value_or(0)});
    if (!attempt.id || found == history.requests.end()) {
      if (attempt.completed() || !attempt.reply.text.empty()) {
        findings.add(attempt.ended, "{} got an answer that no engine gave", attempt.client);
      }
      continue;
    }
    const EngineRequest& request = found->second;
    if (!prompt_holds_question(attempt, request, reference.chat.tokenizer().vocabulary())) {
      findings.add(attempt.ended, "the prompt of {} lacks its last message", attempt.client);
    }
    check_request_fields(attempt, request, findings);
    if (!attempt.wants_answer) continue;
    compare_text(attempt, request, reference.chat, findings);
    if (attempt.completed()) compare_ending(attempt, request, findings);
  }
}

}  // namespace varve::sim

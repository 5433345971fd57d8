#include <utility>

#include "sim/checkers/checkers.h"

namespace varve::sim {
namespace {

bool prompt_holds_question(const Attempt& attempt, const EngineRequest& request,
                           const gguf::Vocabulary& vocabulary) {
  std::string prompt;
  for (const wire::TokenId token : request.submit.tokens) prompt += vocabulary.bytes[token];
  return prompt.rfind(attempt.question) != std::string::npos && prompt.ends_with(attempt.prefill);
}

// Where n_indent ends a text, if it does.
std::optional<size_t> end_by_indent(const std::string& text, int64_t least_indent) {
  for (size_t line = 0; (line = text.find('\n', line)) != std::string::npos;) {
    const size_t start = text.find_first_not_of(" \t", ++line);
    if (start != std::string::npos && std::cmp_less(start - line, least_indent)) return start;
  }
  return std::nullopt;
}

// Returns whether the limits on lines have ended the answer.
bool compare_text(const Attempt& attempt, const Reply& reply, const EngineRequest& request,
                  const chat::ChatModel& chat, Findings& findings) {
  chat::Conversation conversation{.thinking = attempt.thinking};
  if (attempt.form == Form::call) {
    conversation.tools.push_back({std::string(kToolName), "", std::string(kToolParameters)});
  }
  chat::AnswerSyntax syntax =
      attempt.is_raw ? chat::AnswerSyntax() : chat.usual_syntax(attempt.thinking);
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
  std::string text = parser.message().text;
  std::optional<size_t> end = end_by_indent(text, attempt.least_indent);
  if (attempt.line_time > 0s && reply.cut_by_limit && reply.text.find('\n') != std::string::npos) {
    end = std::min(end.value_or(text.size()), reply.text.size());
  }
  text.resize(end.value_or(text.size()));
  compare(reply.text, text);
  if (end && attempt.completed() && !reply.cut_by_limit) {
    findings.add(attempt.ended, "{} was not told that n_indent ended its answer", attempt.client);
  }
  compare(reply.reasoning, parser.message().reasoning);
  std::string calls;
  for (const chat::ToolCall& call : parser.message().tool_calls)
    calls += call.name + call.arguments;
  compare(reply.calls, calls);
  if (request.tokens.empty()) return false;
  const wire::Finish finish = request.tokens.back().finish;
  if (finish == wire::Finish::stop_token && parser.lacks_answer()) {
    findings.add(attempt.ended, "the turn of {} ended inside its reasoning", attempt.client);
  }
  if (finish == wire::Finish::stop_string && parser.stop_string() == nullptr) {
    findings.add(attempt.ended, "the answer of {} has no stop string, but ended on one",
                 attempt.client);
  }
  return end.has_value();
}

void compare_ending(const Attempt& attempt, const Reply& reply, const EngineRequest& request,
                    Findings& findings) {
  const wire::Finish finish =
      request.tokens.empty() ? wire::Finish::none : request.tokens.back().finish;
  if (finish == wire::Finish::none || reply.cut_by_limit != (finish == wire::Finish::length)) {
    findings.add(attempt.ended, "{} was told of an ending that the engine did not give",
                 attempt.client);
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

void check_answers(const History& history, const Attempt& attempt, const chat::ChatModel& chat,
                   Findings& findings) {
  int64_t prompt_tokens = 0;
  int64_t drawn = 0;
  bool was_cut = false;  // an engine may then have drawn more than the answers have
  for (int64_t choice = 0; choice <= std::ssize(attempt.further_replies); ++choice) {
    const Reply& reply = choice == 0 ? attempt.reply : attempt.further_replies[choice - 1];
    const auto* found = history.request_of(attempt, choice);
    if (found == nullptr) {
      if (attempt.completed() || !reply.text.empty()) {
        findings.add(attempt.ended, "{} got an answer that no engine gave", attempt.client);
      }
      continue;
    }
    const EngineRequest& request = found->second;
    if (!prompt_holds_question(attempt, request, chat.tokenizer().vocabulary())) {
      findings.add(attempt.ended, "the prompt of {} lacks its last message", attempt.client);
    }
    if (choice == 0) check_request_fields(attempt, request, findings);
    if (!attempt.wants_answer) return;
    prompt_tokens = request.submit.prompt_tokens;
    drawn += std::ssize(request.tokens);
    if (compare_text(attempt, reply, request, chat, findings)) {
      was_cut = true;
    } else if (attempt.completed()) {
      compare_ending(attempt, reply, request, findings);
    }
  }
  const Reply& usage = attempt.reply;
  const bool counts_agree = was_cut ? usage.answer_tokens <= drawn : usage.answer_tokens == drawn;
  if (attempt.completed() && (usage.prompt_tokens != prompt_tokens || !counts_agree)) {
    findings.add(attempt.ended, "{} was told of {} + {} tokens, and there were {} + {}",
                 attempt.client, usage.prompt_tokens, usage.answer_tokens, prompt_tokens, drawn);
  }
}

}  // namespace

void check_texts(const History& history, const Reference& reference, Findings findings) {
  for (const Attempt& attempt : history.attempts) {
    check_answers(history, attempt, reference.chat, findings);
  }
}

}  // namespace varve::sim

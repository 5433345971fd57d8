#include "server/chat/template_traits.h"

#include <algorithm>

#include "server/chat/answer_reader.h"
#include "server/chat/template_input.h"
#include "server/chat/turns.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

// Words that no template says by itself.
constexpr const char* kOrders = "Zorders";
constexpr const char* kReminder = "Zreminder";
constexpr const char* kQuestion = "Zquestion";
constexpr const char* kNextQuestion = "Zfollowup";
constexpr const char* kThought = "Zthought";
constexpr const char* kAnswer = "Zanswer";
constexpr const char* kFinding = "Zfinding";
constexpr const char* kToolName = "zprobe";
constexpr const char* kPurpose = "Zpurpose";
constexpr const char* kArgument = "Zargument";
constexpr const char* kNextArgument = "Zotherplace";

bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// What `text` has in the place where it differs from `other`.
std::string_view difference(std::string_view text, std::string_view other) {
  const size_t start = std::ranges::mismatch(text, other).in1 - text.begin();
  text.remove_prefix(start);
  other.remove_prefix(start);
  const auto end = std::mismatch(text.rbegin(), text.rend(), other.rbegin(), other.rend()).first;
  return {text.begin(), end.base()};
}

// From the end of `first` to the start of `second`, or to the end if there is no `second`.
std::string_view between(std::string_view text, std::string_view first,
                         std::string_view second = "") {
  const size_t start = text.find(first);
  if (start == std::string_view::npos) return "";
  text.remove_prefix(start + first.size());
  return second.empty() ? text : text.substr(0, text.find(second));
}

Tool probe_tool() {
  return {kToolName, kPurpose,
          R"({"type": "object", "properties": {"path": {"type": "string", "description": "A"},)"
          R"( "count": {"type": "integer", "description": "B"}}, "required": ["path"]})"};
}

// Mistral's templates want ids of nine characters.
ToolCall probe_call(const char* id = "call00001", const char* path = kArgument) {
  return {id, kToolName, fmt::format(R"({{"path": "{}", "count": 7}})", path)};
}

// Whether varve's reader makes the probe's call of what a template wrote for it, and nothing else.
bool reads_back(std::string_view written, CallSyntax syntax) {
  AnswerReader reader({.calls = syntax}, {probe_tool()});
  reader.feed(written);
  reader.finish(/*by_model=*/true);
  const std::vector<OutputEvent> events = reader.take_events();
  const ToolCall* call = events.size() == 1 ? std::get_if<ToolCall>(events.data()) : nullptr;
  return call != nullptr && call->name == kToolName &&
         (call->arguments == probe_call().arguments ||
          call->arguments == fmt::format(R"({{"count": 7, "path": "{}"}})", kArgument));
}

// Of a call, or of a template's instructions for writing one.
std::optional<CallSyntax> guess_syntax(std::string_view text) {
  if (has(text, kCallListOpen)) return CallSyntax::json_list;
  if (!has(text, kCallOpen)) return std::nullopt;
  if (has(text, "<function=") && has(text, "<parameter=")) return CallSyntax::tagged_xml;
  if (has(text, R"("arguments")")) return CallSyntax::tagged_json;
  return std::nullopt;
}

class Prober {
 public:
  Prober(const ChatTemplate& chat_template, const Tokenizer& tokenizer)
      : template_(chat_template), tokenizer_(tokenizer) {}

  Result<TemplateTraits> run(const std::vector<TokenId>& stop_tokens) {
    const Conversation dialogue{.messages = {question_, answer_, {Role::user, kNextQuestion}}};
    if (const Result<std::string> first = try_render(dialogue);
        !first.ok() && !flip_if_it_helps(traits_.takes_null_tools, dialogue, kQuestion) &&
        !flip_if_it_helps(traits_.needs_reasoning_field, dialogue, kQuestion)) {
      return first.error();
    }
    const std::string plain = render(dialogue);
    if (!has(plain, kQuestion) || !has(plain, kAnswer) || !has(plain, kNextQuestion)) {
      return Error{ErrorCode::unsupported, "it leaves out messages of a plain conversation"};
    }
    traits_.is_chatml = has(plain, "<|im_start|>user\n");
    traits_.is_llama3 = has(plain, "<|start_header_id|>user<|end_header_id|>");
    probe_systems();
    probe_tools();
    probe_reasoning();
    probe_turns(plain, stop_tokens);
    probe_pictures();
    return traits_;
  }

 private:
  // Each probe is rendered with what the earlier ones have found.
  Result<std::string> try_render(const Conversation& conversation) const {
    Budget budget(0);
    return catch_failure([&] {
      return std::string(
          write_prompt(template_, traits_, conversation, Reshaping::as_needed, budget).bytes());
    });
  }

  // Empty if the template rejects it.
  std::string render(const Conversation& conversation) const {
    Result<std::string> text = try_render(conversation);
    return text.ok() ? *std::move(text) : "";
  }

  bool shows(const Conversation& conversation, std::initializer_list<const char*> words) const {
    const std::string text = render(conversation);
    return std::ranges::all_of(words, [&](const char* word) { return has(text, word); });
  }

  // The trait stays flipped if the template then shows the word.
  bool flip_if_it_helps(bool& trait, const Conversation& conversation, const char* word) const {
    trait = !trait;
    if (shows(conversation, {word})) return true;
    trait = !trait;
    return false;
  }

  void probe_systems() {
    const Message rules{Role::system, kOrders};
    const Message more{Role::system, kReminder};
    const std::string without = render({.messages = {question_}});
    const std::string with = render({.messages = {rules, question_}});
    if (const size_t at = with.find(kOrders); at != std::string::npos) {
      const std::string_view after = between(with, kOrders);
      if (without.size() > at + after.size() && without.starts_with(with.substr(0, at)) &&
          without.ends_with(after)) {
        traits_.default_system = without.substr(at, without.size() - at - after.size());
      }
    }
    traits_.shows_second_system =
        shows({.messages = {rules, more, question_}}, {kOrders, kReminder});
    traits_.shows_lone_system = shows({.messages = {rules}}, {kOrders});
    const Conversation second{.messages = {rules, question_, answer_, more, question_}};
    const Conversation only{.messages = {question_, answer_, more, question_}};
    // Where it raises an error, there is a second try. A stub does better than that.
    const bool raises = render(second).empty();
    traits_.shows_late_system = shows(second, {kOrders, kReminder});
    traits_.shows_only_system_late = shows(only, {kReminder});
    traits_.shows_system = has(with, kOrders);
    if (traits_.is_chatml && !traits_.shows_only_system_late) {
      std::string expected = without;
      expected.insert(std::min(without.rfind("<|im_start|>"), without.size()),
                      fmt::format("<|im_start|>system\n{}<|im_end|>\n", kReminder));
      traits_.takes_system_stub = true;
      traits_.takes_system_stub = render({.messages = {question_, more}}) == expected;
    }
    if (raises && traits_.shows_system && !traits_.takes_system_stub) {
      traits_.shows_late_system = traits_.shows_only_system_late = true;
    }
  }

  // The calls' results follow them.
  Conversation with_calls(std::vector<ToolCall> calls) const {
    Conversation conversation{.messages = {question_, {Role::assistant, "", "", calls}}};
    if (takes_tools_) conversation.tools = {probe_tool()};
    for (const ToolCall& call : calls) {
      conversation.messages.push_back({.role = Role::tool, .text = kFinding, .call_id = call.id});
    }
    return conversation;
  }

  void probe_tools() {
    const std::string offer = render({.messages = {question_}, .tools = {probe_tool()}});
    const bool shows_tools = has(offer, kToolName);
    takes_tools_ = !offer.empty();
    const Conversation one_call = with_calls({probe_call()});
    traits_.shows_calls = shows(one_call, {kArgument}) ||
                          flip_if_it_helps(traits_.takes_object_arguments, one_call, kArgument) ||
                          flip_if_it_helps(traits_.needs_null_beside_calls, one_call, kArgument);
    if (!traits_.shows_calls) {
      traits_.shows_calls = traits_.needs_null_beside_calls = true;
      traits_.shows_calls = flip_if_it_helps(traits_.takes_object_arguments, one_call, kArgument);
    }
    // One that knows nothing of tools may still write any role that it is given.
    traits_.shows_results = (shows_tools || traits_.shows_calls) && shows(one_call, {kFinding});
    Conversation unasked = one_call;
    unasked.messages.erase(unasked.messages.begin());
    traits_.shows_opening_call = shows(unasked, {kArgument});
    traits_.takes_text_arguments =
        shows(with_calls({{"call00001", kToolName, kArgument}}), {kArgument});
    traits_.shows_parallel_calls =
        shows(with_calls({probe_call(), probe_call("call00002", kNextArgument)}),
              {kArgument, kNextArgument});
    if (traits_.shows_calls) {
      probe_written_call(one_call);
    } else if (shows_tools) {
      traits_.calls = guess_syntax(offer);
      if (traits_.calls == CallSyntax::tagged_xml) traits_.calls = CallSyntax::tagged_json;
    }
    traits_.shows_tools = shows_tools;
  }

  void probe_written_call(Conversation conversation) {
    conversation.messages.pop_back();
    conversation.ending = PromptEnd::nothing;
    const std::string with_call = render(conversation);
    conversation.messages.back() = answer_;
    const std::string_view written = trim(difference(with_call, render(conversation)));
    traits_.calls = written.starts_with('{') ? CallSyntax::bare_json : guess_syntax(written);
    if (traits_.calls && reads_back(written, *traits_.calls)) return;
    traits_.calls.reset();
    traits_.unreadable_call = written;
  }

  std::string render_reasoned_answer() const {
    return render({.messages = {question_, {Role::assistant, kAnswer, kThought}},
                   .thinking = true,
                   .ending = PromptEnd::nothing});
  }

  void probe_reasoning() {
    const std::string reasoned = render_reasoned_answer();
    const std::string_view ending = trim(between(reasoned, kThought, kAnswer));
    const auto opens_with_tags = [&](bool thinking) {
      const std::string prompt = render({.messages = {question_}, .thinking = thinking});
      return has(between(prompt, kQuestion), kThinkOpen) ||
             has(between(prompt, kQuestion), kThinkClose);
    };
    // Some only take reasoning out of the text of earlier answers.
    const Message tagged{Role::assistant, fmt::format("<think>{}</think>{}", kThought, kAnswer)};
    const std::string history = render({.messages = {question_, tagged, question_}});
    traits_.reasons = has(ending, kThinkClose) || opens_with_tags(true) || opens_with_tags(false) ||
                      (has(history, kAnswer) && !has(history, kThought));
    if (!traits_.reasons) traits_.other_reasoning_ending = ending;

    traits_.gets_thinking_field = false;
    traits_.shows_only_thinking =
        has(reasoned, kThought) && !has(render_reasoned_answer(), kThought);
    traits_.gets_thinking_field = true;

    std::array<std::string, kEffortNames.size()> prompts;
    for (size_t level = 0; level < prompts.size(); ++level) {
      prompts[level] = render(
          {.messages = {question_}, .thinking = level > 0, .effort = static_cast<Effort>(level)});
    }
    for (size_t level = 0; level < prompts.size(); ++level) {
      traits_.takes_effort[level] = !prompts[level].empty();
    }
    traits_.has_effort_levels =
        std::count(prompts.begin() + 2, prompts.end(), prompts[1]) < std::ssize(prompts) - 2;
  }

  // The first added token in `markup` that passes the test.
  template <class Test>
  std::optional<TokenId> first_token(std::string_view markup, const Test& test) const {
    for (const TokenId token : tokenize_markup(markup, tokenizer_)) {
      if (kind_of(token) != gguf::TokenKind::normal && test(token)) return token;
    }
    return std::nullopt;
  }

  gguf::TokenKind kind_of(TokenId token) const { return tokenizer_.vocabulary().kinds[token]; }

  void probe_turns(std::string_view dialogue, const std::vector<TokenId>& stop_tokens) {
    // A token that also ends the reasoning does not end the answer.
    const std::string reasoned = render_reasoned_answer();
    const auto ends_answer = [&](TokenId token) {
      return kind_of(token) == gguf::TokenKind::control &&
             !has(between(reasoned, kThought, kAnswer), tokenizer_.vocabulary().bytes[token]);
    };
    const std::string_view after_answer = between(dialogue, kAnswer, kNextQuestion);
    traits_.end_token = first_token(between(reasoned, kAnswer), ends_answer);
    if (!traits_.end_token) traits_.end_token = first_token(after_answer, ends_answer);

    const auto opens_turn = [&](TokenId token) {
      return token != traits_.end_token && std::ranges::count(stop_tokens, token) == 0;
    };
    for (const std::string_view gap : {after_answer, between(dialogue, kNextQuestion)}) {
      if (const auto opener = first_token(gap, opens_turn)) traits_.turn_openers.push_back(*opener);
    }
  }

  void probe_pictures() {
    const Conversation conversation{.messages = {{.text = kQuestion, .pictures = {{}}}}};
    const std::string within_text = render(conversation);
    traits_.takes_picture_parts = true;
    traits_.takes_picture_parts = render(conversation) == within_text;
  }

  const ChatTemplate& template_;
  const Tokenizer& tokenizer_;
  const Message question_{Role::user, kQuestion};
  const Message answer_{Role::assistant, kAnswer};
  TemplateTraits traits_;
  bool takes_tools_ = true;  // without an error
};

}  // namespace

Result<TemplateTraits> probe_template(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                      const std::vector<TokenId>& stop_tokens) {
  return Prober(chat_template, tokenizer).run(stop_tokens);
}

}  // namespace varve::chat

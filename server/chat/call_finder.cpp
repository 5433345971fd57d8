#include "server/chat/call_finder.h"

#include <algorithm>

#include "server/chat/json_calls.h"
#include "server/chat/json_text.h"
#include "server/chat/tool_schemas.h"
#include "server/chat/xml_calls.h"

namespace varve::chat {
namespace {

// Held text is read from its start each time, so beyond this it has to grow by a quarter first.
constexpr size_t kReadAtOnce = 128;
// A stretch that turns out to be text is read again, for what it may hide. That stops once it has
// cost this many times the text's length.
constexpr size_t kMostRereadings = 16;

}  // namespace

CallFinder::CallFinder(CallSyntax syntax, std::shared_ptr<ToolSchemas> tools, bool is_reasoning)
    : syntax_(syntax), tools_(std::move(tools)), is_reasoning_(is_reasoning) {}

std::vector<CallFinder::Piece> CallFinder::feed(std::string_view text) {
  held_ += text;
  return held_.size() < retry_at_ ? std::vector<Piece>() : read();
}

std::vector<CallFinder::Piece> CallFinder::finish(Ending ending) {
  ending_ = ending;
  return read();
}

bool CallFinder::is_hurried() const { return reread_ > kMostRereadings * horizon_; }

std::vector<CallFinder::Piece> CallFinder::read() {
  std::vector<Piece> pieces;
  std::string_view rest = held_;
  while (!rest.empty()) {
    Verdict verdict{.bytes = tools_->empty() ? rest.size()
                                             : std::min(rest.find_first_of("<{"), rest.size())};
    if (verdict.bytes == 0) {
      CallText text(rest);
      verdict = opens_call(text, 0, line_ == Line::empty) ? judge(text) : Verdict();
      if (text.touched_end() && !ending_) break;
      horizon_ = std::max(horizon_, passed_ + text.furthest());
      reread_ += text.furthest() - std::min(text.furthest(), verdict.bytes);
    }
    const std::string_view taken = rest.substr(0, verdict.bytes);
    rest.remove_prefix(taken.size());
    passed_ += taken.size();
    if (verdict.calls.empty() && !verdict.is_dropped) {
      pass_over(taken);
      if (pieces.empty() || pieces.back().index() != 0) pieces.emplace_back();
      std::get<std::string>(pieces.back()) += taken;
    } else {
      std::ranges::move(verdict.calls, std::back_inserter(pieces));
      line_ = Line::empty;
    }
  }
  held_.erase(0, held_.size() - rest.size());
  retry_at_ = held_.size() < kReadAtOnce ? 0 : held_.size() + held_.size() / 4;
  return pieces;
}

void CallFinder::pass_over(std::string_view text) {
  for (const char byte : text) {
    code_.feed(byte);
    is_blank_ = is_blank_ && wire::is_space(byte);
    column_ = byte == '\n' ? 0 : column_ + 1;
    if (byte == '\n' || is_blank_) {
      line_ = Line::empty;
    } else if (line_ == Line::empty || line_ == Line::indented) {
      line_ = byte == '>' ? Line::block_quote : wire::is_space(byte) ? Line::indented : Line::text;
    }
  }
}

// As a block quote, or with all of its lines indented as code.
bool CallFinder::is_set_apart(std::string_view block) const {
  constexpr std::string_view kIndent = "    ";
  if (line_ != Line::indented || column_ < kIndent.size()) return line_ == Line::block_quote;
  const size_t last_break = block.rfind('\n');
  return last_break == std::string_view::npos || block.substr(last_break + 1).starts_with(kIndent);
}

bool CallFinder::opens_call(CallText& text, size_t at, bool starts_line) const {
  if (syntax_ == CallSyntax::bare_json) {
    return is_blank_ && !is_reasoning_ && text.at(at) == '{' &&
           (text.has(text.skip(at + 1), R"("name")") || text.has(at, R"({"type": "function")"));
  }
  return text.has(at, kCallOpen) || text.has(at, wire::kFunctionOpen) ||
         (syntax_ == CallSyntax::json_list && text.has(at, kCallListOpen)) ||
         (syntax_ == CallSyntax::tagged_json && starts_line && text.has(at, wire::kBareCallOpen));
}

CallBlock CallFinder::read_block(CallText& text, size_t at, Place place) {
  const bool is_list = text.has(at, kCallListOpen);
  size_t body = is_list ? text.skip(at + kCallListOpen.size()) : at;
  for (int tags = 0; tags < 2 && text.has(body, kCallOpen); ++tags) {
    body = text.skip(body + kCallOpen.size());
  }
  const bool may_end = ending_ && ending_ != Ending::by_limit;
  CallBlock block;
  if (text.at(body) == '<') {
    const bool is_doubtful = place.is_quoted || place.is_in_sentence || is_reasoning_;
    const XmlPatience patience = is_hurried()  ? XmlPatience::none
                                 : is_doubtful ? XmlPatience::doubtful
                                               : XmlPatience::full;
    block = read_xml_calls(text, body, patience, may_end, !ending_, *tools_);
  } else {
    const JsonEnding ending = is_list ? JsonEnding::anything
                              : body == at && syntax_ != CallSyntax::bare_json
                                  ? JsonEnding::closing_tag
                                  : JsonEnding::tag_or_end;
    block = read_json_calls(text, body, ending, may_end, *tools_);
  }
  const auto is_refused = [&](const ToolCall& call) {
    return json_depth(call.arguments) > kMaxArgumentDepth ||
           (!takes_undeclared_ && !tools_->has(call.name)) || !tools_->admits(call);
  };
  if (std::ranges::any_of(block.calls, is_refused)) block.calls.clear();
  return block;
}

// Whether only further calls follow `block`. If so, it takes them in.
bool CallFinder::ends_turn(CallText& text, Place place, CallBlock& block) {
  CallBlock all = block;
  for (size_t at = 0; !text.is_end(at = text.skip(all.end));) {
    if (!opens_call(text, at, true)) return false;
    CallBlock next = read_block(text, at, place);
    if (next.calls.empty()) return false;
    std::ranges::move(next.calls, std::back_inserter(all.calls));
    all.end = next.end;
  }
  if (ending_ != Ending::by_model) return false;
  block = std::move(all);
  return true;
}

CallFinder::Verdict CallFinder::judge(CallText& text) {
  wire::CodeWatch code = code_;
  code.feed(text.at(0));
  const size_t after_tag = text.has(0, kCallOpen)       ? kCallOpen.size()
                           : text.has(0, kCallListOpen) ? kCallListOpen.size()
                                                        : 0;
  const Place place{.is_quoted = code.in_span() || code.in_fence() || line_ == Line::indented ||
                                 line_ == Line::block_quote,
                    .is_in_sentence = line_ == Line::text && text.at(after_tag) != '\n',
                    .lacks_tag = after_tag == 0 && syntax_ != CallSyntax::bare_json};
  CallBlock block = read_block(text, 0, place);
  if (block.calls.empty()) return judge_failure(text, place, block.end);

  const bool is_declared = std::ranges::all_of(
      block.calls, [&](const ToolCall& call) { return tools_->has(call.name); });
  bool is_call = true;
  if (is_set_apart(text.between(0, block.end))) {
    is_call = false;
  } else if (!is_declared) {
    // The client is the one to tell a model that it has got a name wrong.
    is_call = !place.is_quoted && !place.is_in_sentence && !place.lacks_tag &&
              (after_tag > 0 || block.calls[0].arguments != "{}");
  } else if (place.is_in_sentence) {
    const size_t next = text.skip(block.end, " \t\r");
    is_call = text.is_end(next) || text.at(next) == '\n' || opens_call(text, next, true);
  }
  // Code that may be open was so, if backticks follow to close it.
  if (is_call && (!is_declared || place.is_quoted || place.lacks_tag || is_reasoning_ ||
                  (code.may_be_in_code() && !text.is_end(text.find('`', block.end))))) {
    is_call = ends_turn(text, place, block);
  }
  if (is_call) return {std::move(block.calls), block.end};
  return {.bytes = std::max(block.end, is_hurried() ? text.furthest() : 0)};
}

CallFinder::Verdict CallFinder::judge_failure(CallText& text, Place place, size_t end) const {
  // JSON at the start of a line is most often just that.
  const bool is_quoted = place.is_quoted || is_reasoning_ || (place.lacks_tag && text.at(0) == '{');
  const bool was_cut = text.touched_end() && ending_ != Ending::by_model;
  if (was_cut && !is_quoted) {
    return {.bytes = SIZE_MAX, .is_dropped = true};
  }
  // What a real call's values hold is never a call. An unfinished example may have run into one.
  const bool may_hide_call = (is_quoted || place.is_in_sentence) && !is_hurried();
  return {.bytes = may_hide_call ? 1 : std::max<size_t>(end, 1)};
}

}  // namespace varve::chat

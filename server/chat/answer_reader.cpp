#include "server/chat/answer_reader.h"

#include <algorithm>
#include <utility>

namespace varve::chat {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kBareCallOpen = "{\"name\"";
constexpr size_t kNone = std::string_view::npos;

// Where `marker` starts in `text`, or may yet start once more has come; else the size of `text`.
size_t find_possible(std::string_view text, std::string_view marker) {
  for (size_t at = text.find(marker[0]); at != kNone; at = text.find(marker[0], at + 1)) {
    if (marker.starts_with(text.substr(at, marker.size()))) return at;
  }
  return text.size();
}

}  // namespace

AnswerReader::AnswerReader(AnswerSyntax syntax, std::vector<Tool> tools)
    : syntax_(syntax), tools_(std::move(tools)) {
  if (syntax.reasoning == Reasoning::open) {
    part_ = Part::reasoning;
    dropping_space_ = true;
  } else if (syntax.reasoning == Reasoning::none &&
             (tools_.empty() || syntax.calls != CallSyntax::bare_json)) {
    part_ = Part::text;
  }
}

void AnswerReader::feed(std::string_view text) {
  pending_ += text;
  read();
}

std::vector<OutputEvent> AnswerReader::take_events() { return std::exchange(events_, {}); }

void AnswerReader::read() {
  for (bool moved = true; moved;) {
    switch (part_) {
      case Part::start:
        moved = read_start();
        break;
      case Part::reasoning:
        moved = read_reasoning();
        break;
      case Part::call_in_reasoning:
        moved = read_call_in_reasoning();
        break;
      case Part::text:
        moved = read_text();
        break;
      case Part::call:
        moved = read_call();
        break;
      case Part::bare_call:
        return;
    }
  }
}

bool AnswerReader::read_start() {
  const size_t first = pending_.find_first_not_of(kSpace);
  if (first == kNone) return false;
  const bool may_think = syntax_.reasoning == Reasoning::optional;
  const std::string_view marker = may_think ? kThinkOpen : kBareCallOpen;
  const std::string_view start = std::string_view(pending_).substr(first, marker.size());
  if (!marker.starts_with(start)) return enter(Part::text);
  if (start != marker) return false;
  if (!may_think) return enter(Part::bare_call);
  take(first, marker.size());
  dropping_space_ = true;
  return enter(Part::reasoning);
}

bool AnswerReader::read_reasoning() {
  size_t end = find_possible(pending_, kThinkClose);
  if (!tools_.empty()) end = std::min(end, find_possible(pending_, kCallOpen));
  emit<ReasoningDelta>(take(end));
  if (pending_.starts_with(kCallOpen)) return enter(Part::call_in_reasoning);
  if (!pending_.starts_with(kThinkClose)) return false;
  take(kThinkClose.size());
  held_space_.clear();
  dropping_space_ = true;
  return enter(Part::text);
}

// Models muse about calls, and they also forget to end their reasoning before a real one. Only
// what follows tells which.
bool AnswerReader::read_call_in_reasoning() {
  const size_t end = search(kThinkClose);
  if (end == kNone) return false;
  emit<ReasoningDelta>(take(end));
  return enter(Part::reasoning);
}

bool AnswerReader::read_text() {
  const bool tagged_calls = !tools_.empty() && syntax_.calls != CallSyntax::bare_json;
  size_t end = tagged_calls ? find_possible(pending_, kCallOpen) : pending_.size();
  if (tagged_calls && syntax_.calls == CallSyntax::json_list) {
    end = std::min(end, find_possible(pending_, kCallListOpen));
  }
  emit<TextDelta>(take(end));
  for (const std::string_view opening : {kCallOpen, kCallListOpen}) {
    if (!pending_.starts_with(opening)) continue;
    take(opening.size());
    return enter(Part::call);
  }
  return false;
}

bool AnswerReader::read_call() {
  for (size_t end = 0; (end = search(kCallClose)) != kNone; searched_ = end + 1) {
    if (stops_inside_argument(std::string_view(pending_).substr(0, end))) continue;
    const std::string body = take(end, kCallClose.size());
    if (!emit_calls(body)) emit<TextDelta>(std::string(kCallOpen).append(body).append(kCallClose));
    return enter(Part::text);
  }
  return false;
}

void AnswerReader::finish(bool by_model) {
  if (part_ == Part::call_in_reasoning && by_model) {
    AnswerReader rest({Reasoning::none, syntax_.calls}, tools_);
    rest.feed(pending_);
    rest.finish_call();
    if (!rest.events_.empty() && std::holds_alternative<ToolCall>(rest.events_.back()) &&
        rest.pending_.empty()) {
      events_.insert(events_.end(), rest.events_.begin(), rest.events_.end());
      return;
    }
  }
  if (in_reasoning()) return emit<ReasoningDelta>(take(pending_.size()));
  if (part_ == Part::call || part_ == Part::bare_call) {
    if (!by_model) return;
    finish_call();
  }
  part_ = Part::text;
  emit<TextDelta>(take(pending_.size()));
  if (!after_call_ && !held_space_.empty()) events_.emplace_back(TextDelta{held_space_});
}

// The model has ended its answer. A call that it left open counts if it is whole all the same.
void AnswerReader::finish_call() {
  if (part_ != Part::call && part_ != Part::bare_call) return;
  const size_t end = std::min(pending_.rfind(kCallClose), pending_.size());
  const std::string body = pending_.substr(0, end);
  const bool closed =
      end < pending_.size() && pending_.find_first_not_of(kSpace, end + kCallClose.size()) == kNone;
  if ((closed && emit_calls(body)) || (is_whole_call(pending_) && emit_calls(pending_))) {
    pending_.clear();
  } else if (part_ == Part::call) {
    pending_.insert(0, kCallOpen);
  }
}

bool AnswerReader::enter(Part part) {
  part_ = part;
  searched_ = 0;
  return true;
}

std::string AnswerReader::take(size_t bytes, size_t then_skip) {
  std::string taken = pending_.substr(0, bytes);
  pending_.erase(0, bytes + then_skip);
  return taken;
}

size_t AnswerReader::search(std::string_view marker) {
  const size_t found = pending_.find(marker, searched_);
  if (found == kNone && pending_.size() >= marker.size()) {
    searched_ = std::max(searched_, pending_.size() - marker.size() + 1);
  }
  return found;
}

template <class Delta>
void AnswerReader::emit(std::string_view text) {
  constexpr bool kIsText = std::is_same_v<Delta, TextDelta>;
  if (dropping_space_) text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  const bool marker_may_follow = !kIsText || !tools_.empty();
  const size_t end = marker_may_follow ? text.find_last_not_of(kSpace) + 1 : text.size();
  if (end > 0) {
    events_.emplace_back(Delta{std::exchange(held_space_, "").append(text.substr(0, end))});
    dropping_space_ = false;
    after_call_ = false;
    wrote_text_ = kIsText;
  }
  held_space_ += text.substr(end);
}

bool AnswerReader::emit_calls(std::string_view body) {
  const std::vector<ToolCall> calls = parse_calls(body, tools_);
  if (calls.empty()) return false;
  events_.insert(events_.end(), calls.begin(), calls.end());
  held_space_.clear();
  dropping_space_ = !wrote_text_;
  after_call_ = true;
  return true;
}

}  // namespace varve::chat

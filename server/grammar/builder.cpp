#include "server/grammar/builder.h"

#include <algorithm>

namespace varve::grammar {
namespace {

using Edge = wire::Grammar::Edge;
using Step = wire::Grammar::Step;

// How much of `ending` has been read, if `byte` follows its first `matched` bytes.
size_t matched_after(std::string_view ending, size_t matched, char byte) {
  const std::string read = std::string(ending.substr(0, matched)) + byte;
  size_t length = read.size();
  while (!read.ends_with(ending.substr(0, length))) --length;
  return length;
}

}  // namespace

void Builder::add(Edge edge) {
  if (!full()) edges_.push_back(edge);
}

void Builder::skip(State from, State to) { add({from, to}); }

void Builder::bytes(State from, uint8_t low, uint8_t high, State to) {
  if (low <= high) add({from, to, Step::byte, low, high});
}

void Builder::any_of(State from, std::string_view bytes, State to) {
  for (const char byte : bytes) this->bytes(from, byte, byte, to);
}

State Builder::call(State from, State rule, std::optional<State> to) {
  if (!to) to = state();
  add({.from = from, .to = *to, .step = Step::call, .rule = rule});
  return *to;
}

State Builder::literal(State from, std::string_view text, std::optional<State> to) {
  if (!to) to = state();
  if (text.empty()) skip(from, *to);
  for (size_t at = 0; at < text.size() && !full(); ++at) {
    const State next = at + 1 == text.size() ? *to : state();
    bytes(from, text[at], text[at], next);
    from = next;
  }
  return *to;
}

// As a trie, so that a long list does not make the grammar ambiguous.
void Builder::one_of(State from, std::vector<std::string> texts, State to) {
  std::ranges::sort(texts);
  std::vector<State> path = {from};
  std::string_view previous;
  for (const std::string& text : texts) {
    path.resize(std::ranges::mismatch(text, previous).in1 - text.begin() + 1);
    while (path.size() <= text.size()) {
      if (full()) return;
      path.push_back(literal(path.back(), text.substr(path.size() - 1, 1)));
    }
    skip(path.back(), to);
    previous = text;
  }
}

State Builder::repeat(State from, State rule, int64_t least, std::optional<int64_t> most,
                      std::optional<State> to) {
  if (!to) to = state();
  if (most && *most < least) return *to;
  for (int64_t count = 0; count < most.value_or(least) && !full(); ++count) {
    if (count >= least) skip(from, *to);
    from = call(from, rule);
  }
  if (!most) {
    from = literal(from, "");
    call(from, rule, from);
  }
  skip(from, *to);
  return *to;
}

State Builder::until(State from, std::string_view ending, std::optional<State> to) {
  std::vector<State> states(ending.size());  // by bytes matched
  for (State& one : states) one = state();
  states.push_back(to ? *to : state());
  skip(from, states[0]);
  for (size_t matched = 0; matched < ending.size() && !full(); ++matched) {
    int low = 0;
    for (int byte = 0; byte < 256; ++byte) {
      if (ending.find(static_cast<char>(byte)) == std::string_view::npos) continue;
      if (low < byte) bytes(states[matched], low, byte - 1, states[0]);
      bytes(states[matched], byte, byte, states[matched_after(ending, matched, byte)]);
      low = byte + 1;
    }
    if (low < 256) bytes(states[matched], low, 255, states[0]);
  }
  return states.back();
}

Result<wire::Grammar> Builder::finish() {
  if (full()) return make_error(ErrorCode::invalid_input, "the schema is too large");
  // Indexed by state - kEnd.
  std::vector<bool> completes(states_ - kEnd);
  std::vector<std::vector<const Edge*>> waiting(completes.size());
  for (const Edge& edge : edges_) {
    waiting[edge.to - kEnd].push_back(&edge);
    if (edge.step == Step::call) waiting[edge.rule - kEnd].push_back(&edge);
  }
  const auto is_live = [&](const Edge& edge) {
    return completes[edge.to - kEnd] && (edge.step != Step::call || completes[edge.rule - kEnd]);
  };
  completes[0] = true;
  for (std::vector<State> found = {kEnd}; !found.empty();) {
    const State reached = found.back();
    found.pop_back();
    for (const Edge* edge : waiting[reached - kEnd]) {
      if (completes[edge->from - kEnd] || !is_live(*edge)) continue;
      completes[edge->from - kEnd] = true;
      found.push_back(edge->from);
    }
  }
  if (!completes[kStart - kEnd]) {
    return make_error(ErrorCode::invalid_input, "no value satisfies the schema");
  }
  std::erase_if(edges_, [&](const Edge& edge) { return !is_live(edge); });
  std::ranges::stable_sort(edges_, {}, &Edge::from);
  return wire::Grammar{std::move(edges_)};
}

}  // namespace varve::grammar

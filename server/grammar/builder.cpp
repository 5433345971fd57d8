#include "server/grammar/builder.h"

#include <algorithm>
#include <deque>
#include <tuple>

namespace varve::grammar {
namespace {

using Edge = wire::Grammar::Edge;
using Step = wire::Grammar::Step;

}  // namespace

void Builder::add(Edge edge) {
  if (!full()) edges_.push_back(edge);
}

void Builder::skip(State from, State to) { add({from, to}); }

void Builder::characters(State from, schema::CharacterRange range, State to, int32_t need) {
  if (range.low > range.high) return;
  add({.from = from,
       .to = to,
       .step = Step::character,
       .low = range.low,
       .high = range.high,
       .need = need});
}

void Builder::any_of(State from, std::string_view ascii, State to) {
  for (const char32_t character : ascii) characters(from, {character, character}, to);
}

State Builder::call(State from, State rule, std::optional<State> to, int32_t need) {
  if (!to) to = state();
  add({.from = from, .to = *to, .step = Step::call, .rule = rule, .need = need});
  return *to;
}

void Builder::call_with_room(State from, State rule, int64_t room, State to) {
  add({.from = from,
       .to = to,
       .step = Step::call,
       .rule = rule,
       .room = static_cast<int32_t>(room)});
}

State Builder::literal(State from, std::string_view text, std::optional<State> to) {
  if (!to) to = state();
  if (text.empty()) skip(from, *to);
  // No character has more than four bytes, so this much fills the grammar.
  const std::u32string points = schema::code_points(text.substr(0, full() ? 0 : 4 * kMaxEdges));
  for (size_t at = 0; at < points.size() && !full(); ++at) {
    const State next = at + 1 == points.size() ? *to : state();
    characters(from, {points[at], points[at]}, next);
    from = next;
  }
  return *to;
}

// As a trie, so that a long list does not make the grammar ambiguous.
void Builder::one_of(State from, std::vector<std::string> texts, State to) {
  std::ranges::sort(texts);
  std::vector<State> path = {from};
  std::u32string previous;
  for (const std::string_view spelled : texts) {
    std::u32string text = schema::code_points(spelled.substr(0, 4 * kMaxEdges));
    path.resize(std::ranges::mismatch(text, previous).in1 - text.begin() + 1);
    while (path.size() <= text.size() && !full()) {
      const char32_t character = text[path.size() - 1];
      const State next = state();
      characters(path.back(), {character, character}, next);
      path.push_back(next);
    }
    if (full()) return;
    skip(path.back(), to);
    previous = std::move(text);
  }
}

// As Aho and Corasick's automaton: a state stands for the longest start of an opening that the text
// ends with.
void Builder::text_around(State from, const std::map<std::string, State>& rules_by_opening,
                          State to) {
  const State text = state();
  skip(from, text);
  std::map<State, std::map<char32_t, State>> moves;
  std::map<State, State> rules;
  for (const auto& [opening, rule] : rules_by_opening) {
    State at = text;
    for (const char32_t character : schema::code_points(opening)) {
      if (moves.size() > kMaxEdges) break;  // the grammar will be full
      at = moves[at].try_emplace(character, state()).first->second;
    }
    rules[at] = rule;
  }
  // Each with the state of the next shorter start, whose moves it takes over.
  for (std::deque<std::pair<State, State>> open = {{text, text}}; !open.empty() && !full();
       open.pop_front()) {
    const auto [at, shorter] = open.front();
    if (rules.contains(at)) {
      call(at, rules[at], text);
      continue;
    }
    const std::map<char32_t, State>& inherited = moves[shorter];
    for (const auto& [character, next] : moves[at]) {
      open.emplace_back(
          next, at != text && inherited.contains(character) ? inherited.at(character) : text);
    }
    if (at != text) moves[at].insert(inherited.begin(), inherited.end());
    schema::Characters taken;
    for (const auto& [character, next] : moves[at]) {
      characters(at, taken.emplace_back(schema::CharacterRange{character, character}), next);
    }
    for (const auto range : schema::all_but(schema::normalised(taken))) characters(at, range, text);
    skip(at, to);
  }
}

Result<wire::Grammar> Builder::finish() {
  if (full()) {
    return make_error(ErrorCode::invalid_input,
                      "the schema is too large: its grammar has more than {} edges", kMaxEdges);
  }
  if (!remove_dead_ends()) {
    return make_error(ErrorCode::invalid_input, "no value satisfies the schema");
  }
  separate_overlaps();
  return wire::Grammar{std::move(edges_)};
}

// False if the start is one.
bool Builder::remove_dead_ends() {
  // Each edge is listed under the states that it waits for.
  std::vector<std::pair<State, int32_t>> waiting;
  for (int32_t index = 0; index < std::ssize(edges_); ++index) {
    waiting.emplace_back(edges_[index].to, index);
    if (edges_[index].step == Step::call) waiting.emplace_back(edges_[index].rule, index);
  }
  std::ranges::sort(waiting);
  std::vector<bool> completes(states_ - kEnd);  // by state - kEnd
  const auto is_live = [&](const Edge& edge) {
    return completes[edge.to - kEnd] && (edge.step != Step::call || completes[edge.rule - kEnd]);
  };
  completes[0] = true;
  for (std::vector<State> found = {kEnd}; !found.empty();) {
    const State reached = found.back();
    found.pop_back();
    for (auto entry = std::ranges::lower_bound(waiting, std::pair(reached, 0));
         entry != waiting.end() && entry->first == reached; ++entry) {
      const Edge& edge = edges_[entry->second];
      if (completes[edge.from - kEnd] || !is_live(edge)) continue;
      completes[edge.from - kEnd] = true;
      found.push_back(edge.from);
    }
  }
  std::erase_if(edges_, [&](const Edge& edge) { return !is_live(edge); });
  return completes[kStart - kEnd];
}

void Builder::sort_edges() {
  std::ranges::stable_sort(
      edges_, {}, [](const Edge& edge) { return std::tuple(edge.from, edge.step, edge.low); });
}

// An edge that reads a character which its state reads already moves to a state of its own.
void Builder::separate_overlaps() {
  sort_edges();
  std::vector<Edge> skips;
  const Edge* last = nullptr;
  for (Edge& edge : edges_) {
    if (edge.step != Step::character) continue;
    if (last != nullptr && last->from == edge.from && edge.low <= last->high) {
      edge.from = skips.emplace_back(Edge{edge.from, state()}).to;
    } else {
      last = &edge;
    }
  }
  edges_.insert(edges_.end(), skips.begin(), skips.end());
  sort_edges();
}

}  // namespace varve::grammar

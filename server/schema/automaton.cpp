#include "server/schema/automaton.h"

#include <utf8proc.h>

#include <algorithm>
#include <tuple>

namespace varve::schema {

Characters normalised(Characters ranges) {
  std::ranges::sort(ranges);
  Characters joined;
  for (const CharacterRange range : ranges) {
    if (!joined.empty() && range.low <= joined.back().high + 1) {
      joined.back().high = std::max(joined.back().high, range.high);
    } else {
      joined.push_back(range);
    }
  }
  return joined;
}

Characters all_but(const Characters& characters) {
  Characters gaps;
  char32_t next = 0;
  for (const CharacterRange range : characters) {
    if (range.low > next) gaps.push_back({next, range.low - 1});
    next = range.high + 1;
  }
  if (next <= kLastCharacter) gaps.push_back({next, kLastCharacter});
  return gaps;
}

bool has_character(const Characters& characters, char32_t character) {
  const auto range = std::ranges::lower_bound(characters, character, {}, &CharacterRange::high);
  return range != characters.end() && range->low <= character;
}

std::u32string code_points(std::string_view text) {
  std::u32string points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const auto bytes =
        utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &point);
    points += static_cast<char32_t>(bytes > 0 ? point : 0xFFFD);
    text.remove_prefix(bytes > 0 ? bytes : 1);
  }
  return points;
}

int32_t Automaton::next(int32_t state, char32_t character) const {
  const std::vector<Move>& moves = states[state].moves;
  const auto move =
      std::ranges::lower_bound(moves, character, {}, [](const Move& one) { return one.on.high; });
  return move != moves.end() && move->on.low <= character ? move->to : kNowhere;
}

bool Automaton::accepts(std::string_view text) const {
  int32_t state = 0;
  for (const char32_t character : code_points(text)) {
    state = next(state, character);
    if (state == kNowhere) return false;
  }
  return states[state].accepts;
}

std::vector<int32_t> Automaton::distances() const {
  std::vector<std::vector<int32_t>> sources(states.size());
  std::vector<int32_t> distances(states.size(), kNowhere);
  std::vector<int32_t> queue;
  for (int32_t state = 0; state < std::ssize(states); ++state) {
    for (const Move& move : states[state].moves) sources[move.to].push_back(state);
    if (!states[state].accepts) continue;
    distances[state] = 0;
    queue.push_back(state);
  }
  for (size_t at = 0; at < queue.size(); ++at) {
    for (const int32_t source : sources[queue[at]]) {
      if (distances[source] != kNowhere) continue;
      distances[source] = distances[queue[at]] + 1;
      queue.push_back(source);
    }
  }
  return distances;
}

void Automaton::remove_dead_ends() {
  const std::vector<int32_t> distance = distances();
  for (State& state : states) {
    std::erase_if(state.moves, [&](const Move& move) { return distance[move.to] == kNowhere; });
  }
}

Automaton any_text() { return {{{true, {{}}}}}; }

std::optional<Automaton> texts_of_at_least(int64_t length, Budget& budget) {
  return explore(length, budget, [](int64_t missing, const auto& move) {
    move({}, std::max<int64_t>(missing - 1, 0));
    return missing == 0;
  });
}

std::optional<Automaton> one_of_texts(const std::vector<std::string_view>& texts, Budget& budget) {
  std::vector<std::u32string> sorted;
  for (const std::string_view text : texts) {
    if (!budget.work(4 + text.size())) return std::nullopt;
    sorted.push_back(code_points(text));
  }
  std::ranges::sort(sorted);
  using Prefix = std::tuple<size_t, size_t, size_t>;  // the texts that share it, and its length
  return explore(Prefix{0, sorted.size(), 0}, budget, [&](const Prefix& prefix, const auto& move) {
    auto [first, end, length] = prefix;
    const bool accepts = first < end && sorted[first].size() == length;
    while (first < end && sorted[first].size() == length) ++first;
    for (size_t next = first; first < end; first = next) {
      const char32_t character = sorted[first][length];
      while (next < end && sorted[next][length] == character) ++next;
      move({character, character}, Prefix{first, next, length + 1});
    }
    return accepts;
  });
}

std::optional<Automaton> intersection(const Automaton& one, const Automaton& other,
                                      Budget& budget) {
  using Pair = std::pair<int32_t, int32_t>;
  return explore(Pair{0, 0}, budget, [&](const Pair& pair, const auto& move) {
    const Automaton::State& left = one.states[pair.first];
    const Automaton::State& right = other.states[pair.second];
    budget.work(left.moves.size() + right.moves.size());
    auto a = left.moves.begin();
    auto b = right.moves.begin();
    while (a != left.moves.end() && b != right.moves.end()) {
      const CharacterRange both{std::max(a->on.low, b->on.low), std::min(a->on.high, b->on.high)};
      if (both.low <= both.high) move(both, Pair{a->to, b->to});
      ++(a->on.high < b->on.high ? a : b);
    }
    return left.accepts && right.accepts;
  });
}

Automaton complement(Automaton automaton) {
  const auto outside = static_cast<int32_t>(automaton.states.size());
  automaton.states.emplace_back();
  for (Automaton::State& state : automaton.states) {
    state.accepts = !state.accepts;
    Characters covered;
    for (const Automaton::Move& move : state.moves) covered.push_back(move.on);
    for (const CharacterRange gap : all_but(covered)) state.moves.push_back({gap, outside});
    std::ranges::sort(state.moves, {}, &Automaton::Move::on);
  }
  automaton.remove_dead_ends();
  return automaton;
}

}  // namespace varve::schema

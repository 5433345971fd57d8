// Thompson's construction, and then the subset construction. A lookahead becomes an automaton of
// its own, which a thread that passes it carries along to the end of the string.
#include "server/schema/regex.h"

#include <algorithm>
#include <set>

namespace varve::schema {
namespace {

class RegexCompiler {
 public:
  explicit RegexCompiler(Budget& budget) : budget_(budget) {}

  // Where a match begins, and whether the automaton starts where the string does.
  enum class Begin { anywhere, at_start, later };

  std::optional<Automaton> compile(const Regex& regex, Begin begin) {
    add({Kind::characters, kMatched, 0, &everything_});
    int32_t entry = build(regex, kMatched);
    if (begin == Begin::anywhere) {
      entry = add({Kind::choice, entry});
      const int32_t skipping = add({Kind::characters, entry, 0, &everything_});
      steps_[entry].other = skipping;
    }
    if (failed_) return std::nullopt;
    return explore(settle({{entry}}, begin != Begin::later, false), budget_,
                   [&](const Threads& threads, const auto& move) { return visit(threads, move); });
  }

 private:
  using Kind = Regex::Kind;
  static constexpr int32_t kMatched = 0;  // the step that takes whatever follows a match
  static constexpr size_t kMaxSteps = 200'000;

  struct Step {
    Kind kind = Kind::choice;
    int32_t next = 0;
    int32_t other = 0;  // a choice's second way, or a lookahead's index
    const Characters* characters = nullptr;
  };
  struct Thread {
    int32_t step = 0;
    std::vector<std::pair<int32_t, int32_t>> lookaheads;  // which, and its state; in order

    auto operator<=>(const Thread&) const = default;
  };
  using Threads = std::vector<Thread>;

  int32_t add(Step step) {
    steps_.push_back(step);
    return static_cast<int32_t>(steps_.size()) - 1;
  }

  // Returns the step at which `regex` begins, if `next` follows it.
  int32_t build(const Regex& regex, int32_t next) {
    failed_ = failed_ || !budget_.work(1) || steps_.size() > kMaxSteps;
    if (failed_) return next;
    switch (regex.kind) {
      case Kind::sequence:
        for (auto part = regex.parts.rbegin(); part != regex.parts.rend(); ++part) {
          next = build(*part, next);
        }
        return next;
      case Kind::choice: {
        int32_t entry = build(regex.parts[0], next);
        for (size_t i = 1; i < regex.parts.size(); ++i) {
          entry = add({Kind::choice, entry, build(regex.parts[i], next)});
        }
        return entry;
      }
      case Kind::repeat:
        return build_repeat(regex, next);
      case Kind::ahead:
      case Kind::not_ahead:
        return build_lookahead(regex, next);
      default:
        return add({regex.kind, next, 0, &regex.characters});
    }
  }

  // It gets two automata, since ^ in it matches only at the start of the string.
  int32_t build_lookahead(const Regex& regex, int32_t next) {
    for (const Begin begin : {Begin::later, Begin::at_start}) {
      std::optional<Automaton> ahead = RegexCompiler(budget_).compile(regex.parts[0], begin);
      failed_ = !ahead;
      if (failed_) return next;
      lookaheads_.push_back(regex.kind == Kind::ahead ? *std::move(ahead)
                                                      : complement(*std::move(ahead)));
    }
    return add({Kind::ahead, next, static_cast<int32_t>(lookaheads_.size()) - 2});
  }

  int32_t build_repeat(const Regex& repeat, int32_t next) {
    int32_t entry = next;
    if (repeat.most == Regex::kUnbounded) {
      entry = add({Kind::choice, next});
      const int32_t again = build(repeat.parts[0], entry);
      steps_[entry].other = again;
    }
    for (int32_t count = repeat.least; count < repeat.most && !failed_; ++count) {
      entry = add({Kind::choice, next, build(repeat.parts[0], entry)});
    }
    for (int32_t count = 0; count < repeat.least && !failed_; ++count) {
      entry = build(repeat.parts[0], entry);
    }
    return entry;
  }

  // Takes every step that reads nothing.
  Threads settle(Threads open, bool at_start, bool at_end) {
    std::set<Thread> seen;
    Threads waiting;
    while (!open.empty() && budget_.work(4 + open.back().lookaheads.size())) {
      Thread thread = std::move(open.back());
      open.pop_back();
      if (thread.step == kMatched && thread.lookaheads.empty()) return {thread};
      if (!seen.insert(thread).second) continue;
      const Step& step = steps_[thread.step];
      if (step.kind == Kind::characters || (step.kind == Kind::end && !at_end)) {
        waiting.push_back(std::move(thread));
        continue;
      }
      if (step.kind == Kind::start && !at_start) continue;
      if (step.kind == Kind::choice) open.push_back({step.other, thread.lookaheads});
      if (step.kind == Kind::ahead) watch(thread, step.other + (at_start ? 1 : 0), 0);
      open.push_back({step.next, std::move(thread.lookaheads)});
    }
    std::ranges::sort(waiting);
    return waiting;
  }

  // A lookahead that can no longer fail is left out.
  void watch(Thread& thread, int32_t lookahead, int32_t state) const {
    const Automaton::State& reached = lookaheads_[lookahead].states[state];
    if (reached.accepts && reached.moves.size() == 1 && reached.moves[0].to == state &&
        reached.moves[0].on == CharacterRange()) {
      return;
    }
    const std::pair entry(lookahead, state);
    const auto place = std::ranges::lower_bound(thread.lookaheads, entry);
    if (place == thread.lookaheads.end() || *place != entry) thread.lookaheads.insert(place, entry);
  }

  // Between two of these, all characters do the same to `threads`.
  std::vector<char32_t> borders(const Threads& threads) {
    std::vector<char32_t> borders;
    for (const Thread& thread : threads) {
      if (steps_[thread.step].kind != Kind::characters) continue;
      const size_t before = borders.size();
      for (const CharacterRange range : *steps_[thread.step].characters) {
        borders.insert(borders.end(), {range.low, range.high + 1});
      }
      for (const auto& [lookahead, state] : thread.lookaheads) {
        for (const Automaton::Move& move : lookaheads_[lookahead].states[state].moves) {
          borders.insert(borders.end(), {move.on.low, move.on.high + 1});
        }
      }
      if (!budget_.work(borders.size() - before)) return {};
    }
    std::ranges::sort(borders);
    borders.erase(std::unique(borders.begin(), borders.end()), borders.end());
    return borders;
  }

  Threads read(const Threads& threads, char32_t character) {
    Threads moved;
    for (const Thread& thread : threads) {
      const Step& step = steps_[thread.step];
      budget_.work(1 + thread.lookaheads.size());
      if (step.kind != Kind::characters || !has_character(*step.characters, character)) continue;
      Thread next{step.next};
      const bool lives = std::ranges::all_of(thread.lookaheads, [&](const auto& lookahead) {
        const int32_t state = lookaheads_[lookahead.first].next(lookahead.second, character);
        if (state != Automaton::kNowhere) watch(next, lookahead.first, state);
        return state != Automaton::kNowhere;
      });
      if (lives) moved.push_back(std::move(next));
    }
    return moved;
  }

  bool visit(const Threads& threads, const auto& move) {
    const std::vector<char32_t> cuts = borders(threads);
    std::map<Threads, Threads> settled;
    for (size_t i = 0; i + 1 < cuts.size() && !budget_.spent(); ++i) {
      const auto [entry, is_new] = settled.try_emplace(read(threads, cuts[i]));
      if (is_new) entry->second = settle(entry->first, false, false);
      if (!entry->second.empty()) move({cuts[i], cuts[i + 1] - 1}, entry->second);
    }
    return std::ranges::any_of(settle(threads, false, true), [&](const Thread& thread) {
      return thread.step == kMatched &&
             std::ranges::all_of(thread.lookaheads, [&](const auto& lookahead) {
               return lookaheads_[lookahead.first].states[lookahead.second].accepts;
             });
    });
  }

  Budget& budget_;
  Characters everything_{{0, kLastCharacter}};
  std::vector<Step> steps_;
  std::vector<Automaton> lookaheads_;
  bool failed_ = false;
};

}  // namespace

Result<Automaton> compile_pattern(std::string_view pattern, Reading reading, Budget& budget) {
  VARVE_ASSIGN(const Regex regex, parse_regex(pattern, reading, budget));
  std::optional<Automaton> automaton =
      RegexCompiler(budget).compile(regex, RegexCompiler::Begin::anywhere);
  if (!automaton) return Error{ErrorCode::unsupported, "too many cases"};
  return *std::move(automaton);
}

}  // namespace varve::schema

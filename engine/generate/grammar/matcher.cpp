#include "engine/generate/grammar/matcher.h"

#include <algorithm>

namespace varve::grammar {
namespace {

constexpr size_t kMaxNodes = 16'384;
constexpr size_t kMaxMasks = 256;
constexpr int64_t kWorkOfANode = 60;
// With more nodes side by side, a slice is walked.
constexpr size_t kWidestSpread = 16;
constexpr CharacterRange kAllCharacters = {0, 0x10FFFF};

}  // namespace

Matcher::Matcher(wire::Grammar grammar, TokenTrie& trie)
    : parser_(std::move(grammar)), trie_(trie) {}

Matcher::Position Matcher::start() {
  parser_.begin_work();
  return {parser_.start()};
}

Matcher::Position Matcher::advance(Position position, std::string_view bytes) {
  parser_.begin_work();
  const std::string text = std::exchange(position.partial, "").append(bytes);
  for (std::string_view rest = text; !rest.empty() && !position.is_dead();) {
    const std::optional<CharacterRange> character = take_character(rest);
    if (!character) return {};
    if (character->low != character->high) return {std::move(position.readings), std::string(rest)};
    CharacterRange alike = kAllCharacters;
    position.readings = parser_.read(position.readings, character->low, alike);
  }
  return position;
}

TokenMask Matcher::allowed_tokens(const Position& position) {
  if (position.is_dead()) return empty_mask(trie_.vocabulary());
  if (nodes_.size() > kMaxNodes || masks_ > kMaxMasks) forget();
  trie_.slices();
  parser_.begin_work();
  // Room that no token can use up makes no difference, so a long string has one mask for most of
  // it.
  Readings readings = position.readings;
  for (Reading& reading : readings) {
    if (reading.room > trie_.longest_token() + parser_.largest_need()) {
      reading.room = wire::Grammar::kUnlimited;
    }
  }
  std::ranges::sort(readings);
  const int32_t root = node_of(std::move(readings));
  if (position.partial.empty() && nodes_[root].mask.empty()) {
    nodes_[root].mask = make_mask(root);
    ++masks_;
  }
  TokenMask mask =
      position.partial.empty() ? nodes_[root].mask : continuations(root, position.partial);
  if (!parser_.is_overworked()) return mask;
  forget();
  return empty_mask(trie_.vocabulary());
}

void Matcher::forget() {
  nodes_.clear();
  node_indices_.clear();
  masks_ = 0;
}

int32_t Matcher::node_of(Readings readings) {
  if (readings.empty()) return kDead;
  const auto [entry, is_new] = node_indices_.try_emplace(std::move(readings), nodes_.size());
  if (is_new) {
    parser_.add_work(kWorkOfANode);
    Node& node = nodes_.emplace_back();
    node.readings = &entry->first;
    node.ascii.fill(kUnknown);
  }
  return entry->second;
}

// Works out the move on `character`, and notes it for all characters that have the same.
Matcher::Move Matcher::learn(int32_t node, char32_t character) {
  Node& from = nodes_[node];
  Move learnt{kAllCharacters};
  learnt.to = node_of(parser_.read(*from.readings, character, learnt.on));
  for (char32_t alike = learnt.on.low; alike <= learnt.on.high && alike < from.ascii.size();
       ++alike) {
    from.ascii[alike] = learnt.to;
  }
  if (learnt.on.high >= from.ascii.size()) {
    from.beyond_ascii.insert(std::ranges::lower_bound(from.beyond_ascii, learnt.on, {}, &Move::on),
                             learnt);
  }
  return learnt;
}

Matcher::Move Matcher::move(int32_t node, char32_t character) {
  const Node& from = nodes_[node];
  if (character < from.ascii.size()) {
    const int32_t to = from.ascii[character];
    return to == kUnknown ? learn(node, character) : Move{{character, character}, to};
  }
  const auto known = std::ranges::partition_point(
      from.beyond_ascii, [&](const Move& one) { return one.on.high < character; });
  return known != from.beyond_ascii.end() && known->on.low <= character ? *known
                                                                        : learn(node, character);
}

bool Matcher::has_move(int32_t node, CharacterRange characters) {
  while (characters.low <= characters.high) {
    const Move next = move(node, characters.low);
    if (next.to != kDead) return true;
    characters.low = next.on.high + 1;
  }
  return false;
}

const Matcher::Spread& Matcher::spread(int32_t node, int group) {
  nodes_[node].spreads.resize(kGroups);
  Spread& spread = nodes_[node].spreads[group];
  if (std::exchange(spread.is_known, true)) return spread;
  for (const GroupedRange& row : kGroupedRanges) {
    if (row.group != group) continue;
    // Once some characters are allowed and others not, the rest does not matter.
    for (char32_t character = row.range.low;
         character <= row.range.high && !(spread.has_dead && !spread.nodes.empty());) {
      const Move next = move(node, character);
      spread.has_dead |= next.to == kDead;
      if (next.to != kDead && (spread.nodes.empty() || spread.nodes.back() != next.to)) {
        spread.nodes.push_back(next.to);
      }
      character = next.on.high + 1;
    }
  }
  return spread;
}

// If all of the slice's tokens up to some length are allowed, and no longer one is: that length.
std::optional<int32_t> Matcher::longest_allowed(int32_t root, const TokenTrie::Slice& slice) {
  const auto longest = static_cast<int32_t>(slice.by_length.size()) - 1;
  std::vector<int32_t> level = {root};
  std::vector<int32_t> next;
  for (int32_t length = 0; length < longest; ++length) {
    bool has_dead = false;
    next.clear();
    for (const int32_t node : level) {
      for (int group = 0; group < kGroups; ++group) {
        if ((slice.groups >> group & 1) == 0) continue;
        const Spread& onward = spread(node, group);
        has_dead |= onward.has_dead;
        next.insert(next.end(), onward.nodes.begin(), onward.nodes.end());
      }
    }
    if (next.empty()) return length;
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    if (has_dead || next.size() > kWidestSpread) return std::nullopt;
    if (next == level) break;
    level.swap(next);
  }
  return longest;
}

void Matcher::walk(int32_t root, const TokenTrie::Slice& slice, TokenMask& mask) {
  struct Level {
    int32_t node;
    const int32_t* ascii;
    uint32_t end;  // of the siblings
  };
  const std::vector<TokenTrie::Node>& trie = slice.nodes;
  std::vector<Level> path(slice.by_length.size() + 1);
  path[0] = {root, nodes_[root].ascii.data(), static_cast<uint32_t>(trie.size())};
  for (uint32_t index = 0; index < trie.size();) {
    const TokenTrie::Node& branch = trie[index];
    const Level from = path[branch.depth];
    const char32_t character = branch.character.low;
    int32_t to = character < 128 ? from.ascii[character] : kUnknown;
    if (to == kUnknown) {
      const Move next = move(from.node, character);
      to = next.to;
      if (to == kDead && next.on.high == kAllCharacters.high) {
        index = from.end;
        continue;
      }
      if (to == kDead && character < branch.character.high &&
          has_move(from.node, branch.character)) {
        to = from.node;  // nothing lies below the start of a character
      }
    }
    if (to == kDead) {
      index = branch.subtree_end;
      continue;
    }
    if (branch.token >= 0) allow(mask, branch.token);
    if (++index == branch.subtree_end) continue;
    path[branch.depth + 1] = {to, to == from.node ? from.ascii : nodes_[to].ascii.data(),
                              branch.subtree_end};
  }
}

TokenMask Matcher::make_mask(int32_t root) {
  std::vector<int32_t> lengths;
  std::vector<const TokenTrie::Slice*> to_walk;
  for (const TokenTrie::Slice& slice : trie_.slices()) {
    const std::optional<int32_t> length =
        slice.groups == 0 ? std::nullopt : longest_allowed(root, slice);
    lengths.push_back(length.value_or(0));
    if (!length) to_walk.push_back(&slice);
  }
  TokenMask mask = trie_.tokens_up_to(lengths);
  for (const TokenTrie::Slice* slice : to_walk) walk(root, *slice, mask);
  return mask;
}

TokenMask Matcher::continuations(int32_t root, const std::string& partial) {
  TokenMask mask = empty_mask(trie_.vocabulary());
  std::string text;
  for (const int32_t token : trie_.continuations()) {
    text.assign(partial).append(trie_.vocabulary().bytes[token]);
    int32_t node = root;
    for (std::string_view rest = text; !rest.empty() && node != kDead;) {
      const std::optional<CharacterRange> character = take_character(rest);
      if (character && character->low == character->high) {
        node = move(node, character->low).to;
      } else {
        if (!character || !has_move(node, *character)) node = kDead;
        break;
      }
    }
    if (node != kDead) allow(mask, token);
  }
  return mask;
}

}  // namespace varve::grammar

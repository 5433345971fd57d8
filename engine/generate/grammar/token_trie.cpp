#include "engine/generate/grammar/token_trie.h"

#include <algorithm>
#include <span>
#include <utility>

namespace varve::grammar {
namespace {

// Longer and rarer tokens are cheaper to walk than to rule on.
constexpr size_t kLongestInSlice = 24;
constexpr size_t kSmallestSlice = 100;
constexpr size_t kMaxSharedMasks = 256;

struct Spelled {
  std::vector<CharacterRange> characters;
  int32_t token = 0;

  auto operator<=>(const Spelled&) const = default;
};

// Empty if they can never be valid UTF-8.
std::vector<CharacterRange> characters_of(std::string_view bytes) {
  std::vector<CharacterRange> characters;
  characters.reserve(bytes.size());
  while (!bytes.empty()) {
    const std::optional<CharacterRange> next = take_character(bytes);
    if (!next) return {};
    characters.push_back(*next);
    if (next->low != next->high) break;
  }
  return characters;
}

uint32_t groups_of(std::span<const CharacterRange> characters) {
  if (characters.size() > kLongestInSlice) return 0;
  uint32_t groups = 0;
  for (const CharacterRange character : characters) {
    const auto* row = std::ranges::lower_bound(
        kGroupedRanges, character.high, {}, [](const GroupedRange& one) { return one.range.high; });
    if (character.low < row->range.low) return 0;
    groups |= 1U << row->group;
  }
  return groups;
}

TokenTrie::Slice make_slice(uint32_t groups, std::vector<Spelled> tokens) {
  std::ranges::sort(tokens);
  TokenTrie::Slice slice{groups};
  std::vector<TokenTrie::Node>& nodes = slice.nodes;
  std::vector<uint32_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].subtree_end = nodes.size();
  };
  std::span<const CharacterRange> previous;
  for (const auto& [characters, token] : tokens) {
    const size_t shared = std::ranges::mismatch(characters, previous).in1 - characters.begin();
    // A token with the same bytes as the one before gets a last node of its own.
    climb_to(std::min(shared, characters.size() - 1));
    for (uint32_t depth = path.size(); depth < characters.size(); ++depth) {
      path.push_back(nodes.size());
      nodes.push_back({characters[depth], depth});
    }
    nodes.back().token = token;
    previous = characters;
    slice.by_length.resize(std::max(slice.by_length.size(), characters.size() + 1));
    slice.by_length[characters.size()].push_back(token);
  }
  climb_to(0);
  return slice;
}

}  // namespace

const std::vector<TokenTrie::Slice>& TokenTrie::slices() {
  if (!slices_.empty()) return slices_;
  std::vector<std::vector<Spelled>> by_groups(1U << kGroups);
  for (int32_t token = 0; token < std::ssize(vocabulary_.bytes); ++token) {
    const std::string_view bytes = vocabulary_.answer_bytes(token);
    if (!bytes.empty() && (bytes[0] & 0xC0) == 0x80) continuations_.push_back(token);
    longest_token_ = std::max(longest_token_, static_cast<int32_t>(bytes.size()));
    std::vector<CharacterRange> characters = characters_of(bytes);
    const uint32_t groups = groups_of(characters);
    if (!characters.empty()) by_groups[groups].push_back({std::move(characters), token});
  }
  for (uint32_t groups = 1; groups < by_groups.size(); ++groups) {
    if (by_groups[groups].size() < kSmallestSlice) {
      std::ranges::move(by_groups[groups], std::back_inserter(by_groups[0]));
    } else {
      slices_.push_back(make_slice(groups, std::move(by_groups[groups])));
    }
  }
  slices_.push_back(make_slice(0, std::move(by_groups[0])));
  return slices_;
}

const TokenMask& TokenTrie::tokens_up_to(const std::vector<int32_t>& lengths) {
  if (masks_.size() > kMaxSharedMasks) masks_.clear();
  const auto [entry, is_new] = masks_.try_emplace(lengths);
  if (!is_new) return entry->second;
  entry->second = empty_mask(vocabulary_);
  for (size_t index = 0; index < lengths.size(); ++index) {
    for (int32_t length = 1; length <= lengths[index]; ++length) {
      for (const int32_t token : slices_[index].by_length[length]) allow(entry->second, token);
    }
  }
  return entry->second;
}

}  // namespace varve::grammar

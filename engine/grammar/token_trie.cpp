#include "engine/grammar/token_trie.h"

#include <algorithm>
#include <utility>

namespace varve::grammar {

const std::vector<TokenTrie::Node>& TokenTrie::nodes() {
  if (!nodes_.empty()) return nodes_;
  std::vector<std::pair<std::string_view, int32_t>> tokens;
  for (int32_t token = 0; token < std::ssize(vocabulary_.bytes); ++token) {
    const std::string_view bytes = vocabulary_.answer_bytes(token);
    if (!bytes.empty()) tokens.emplace_back(bytes, token);
  }
  std::ranges::sort(tokens);

  std::vector<uint32_t> path;
  const auto climb_to = [&](size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes_[path.back()].subtree_end = nodes_.size();
  };
  std::string_view previous;
  for (const auto& [bytes, token] : tokens) {
    const size_t shared = std::ranges::mismatch(bytes, previous).in1 - bytes.begin();
    // A token with the same bytes as the one before gets a last node of its own.
    climb_to(std::min(shared, bytes.size() - 1));
    for (uint32_t depth = path.size(); depth < bytes.size(); ++depth) {
      path.push_back(nodes_.size());
      nodes_.push_back({.depth = depth, .byte = static_cast<uint8_t>(bytes[depth])});
    }
    nodes_.back().token = token;
    previous = bytes;
  }
  climb_to(0);
  return nodes_;
}

}  // namespace varve::grammar

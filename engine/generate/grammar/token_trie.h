// The vocabulary, arranged for making masks.
//
// A walk through all tokens takes milliseconds. But inside a string, most tokens fare alike: what
// matters is how long they are, and which groups of characters they use. So the tokens are cut into
// slices by those groups, and a slice is walked only where the grammar tells its tokens apart.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "engine/formats/gguf/vocabulary.h"
#include "engine/generate/grammar/characters.h"

namespace varve::grammar {

// A set bit allows its token; the layout is ops::Sample's.
using TokenMask = std::vector<uint32_t>;

inline TokenMask empty_mask(const gguf::Vocabulary& vocabulary) {
  return TokenMask((vocabulary.bytes.size() + 31) / 32);
}
inline TokenMask full_mask(const gguf::Vocabulary& vocabulary) {
  TokenMask mask(empty_mask(vocabulary).size(), ~0U);
  mask.back() >>= mask.size() * 32 - vocabulary.bytes.size();
  return mask;
}
inline void allow(TokenMask& mask, int32_t token) { mask[token / 32] |= 1U << (token % 32); }
inline void forbid(TokenMask& mask, int32_t token) { mask[token / 32] &= ~(1U << (token % 32)); }

struct GroupedRange {
  CharacterRange range;
  int group = 0;
};

// What patterns usually allow or forbid together: space, punctuation, digits, capitals, the
// underscore, small letters, and the rest of Unicode. What JSON must escape is in no group, nor are
// Unicode's spaces, which `.` and `\S` leave out.
inline constexpr int kGroups = 7;
inline constexpr auto kGroupedRanges = std::to_array<GroupedRange>({{{' ', ' '}, 0},
                                                                    {{'!', '!'}, 1},
                                                                    {{'#', '/'}, 1},
                                                                    {{'0', '9'}, 2},
                                                                    {{':', '@'}, 1},
                                                                    {{'A', 'Z'}, 3},
                                                                    {{'[', '['}, 1},
                                                                    {{']', '^'}, 1},
                                                                    {{'_', '_'}, 4},
                                                                    {{'`', '`'}, 1},
                                                                    {{'a', 'z'}, 5},
                                                                    {{'{', '~'}, 1},
                                                                    {{0xA1, 0x167F}, 6},
                                                                    {{0x1681, 0x1FFF}, 6},
                                                                    {{0x200B, 0x2027}, 6},
                                                                    {{0x2030, 0x205E}, 6},
                                                                    {{0x2060, 0x2FFF}, 6},
                                                                    {{0x3001, 0xFEFE}, 6},
                                                                    {{0xFF00, 0x10FFFF}, 6}});

// It is built at first use, since most engines never see a grammar.
class TokenTrie {
 public:
  struct Node {
    CharacterRange character;  // several, if the token ends in the middle of one
    uint32_t depth = 0;        // how many characters come before this one
    uint32_t subtree_end = 0;  // the index of the next node that is not below this one
    int32_t token = -1;        // the one that ends here, if any
  };

  struct Slice {
    uint32_t groups = 0;      // a bit for each; none in the slice of all the remaining tokens
    std::vector<Node> nodes;  // each before those below it, and siblings in order
    std::vector<std::vector<int32_t>> by_length;  // in characters
  };

  explicit TokenTrie(const gguf::Vocabulary& vocabulary) : vocabulary_(vocabulary) {}

  const gguf::Vocabulary& vocabulary() const { return vocabulary_; }
  const std::vector<Slice>& slices();
  // These are valid after slices(). The tokens that begin in the middle of a character are in none.
  const std::vector<int32_t>& continuations() const { return continuations_; }
  int32_t longest_token() const { return longest_token_; }
  // Of each slice, the tokens of up to this length. The mask lasts until the next call.
  const TokenMask& tokens_up_to(const std::vector<int32_t>& lengths);

 private:
  const gguf::Vocabulary& vocabulary_;
  std::vector<Slice> slices_;
  std::vector<int32_t> continuations_;
  int32_t longest_token_ = 0;
  std::map<std::vector<int32_t>, TokenMask> masks_;
};

}  // namespace varve::grammar

#include "server/chat/tokenizer.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>

#include "server/chat/pre_tokenizer.h"
#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

constexpr TokenId kNoToken = -1;

struct Merge {
  uint32_t rank = 0;
  TokenId result = 0;
};

using TokensByBytes = boost::unordered_flat_map<std::string_view, TokenId>;
using MergesByPair = boost::unordered_flat_map<uint64_t, Merge>;

uint64_t pair_key(TokenId left, TokenId right) {
  return static_cast<uint64_t>(static_cast<uint32_t>(left)) << 32 | static_cast<uint32_t>(right);
}

TokenId find_token(const TokensByBytes& tokens, std::string_view bytes) {
  const auto found = tokens.find(bytes);
  return found == tokens.end() ? kNoToken : found->second;
}

Result<MergesByPair> read_merges(const gguf::Metadata& metadata, const TokensByBytes& tokens) {
  VARVE_ASSIGN(const auto* lines, metadata.texts("tokenizer.ggml.merges"));
  MergesByPair merges;
  merges.reserve(lines->size());
  for (uint32_t rank = 0; rank < lines->size(); ++rank) {
    const std::string_view line = (*lines)[rank];
    const size_t space = line.find(' ');
    if (space == std::string_view::npos) {
      return make_error(ErrorCode::invalid_input, "the tokenizer's merge {} is not a pair", rank);
    }
    VARVE_ASSIGN(const std::string left, gguf::unspell_bytes(line.substr(0, space)));
    VARVE_ASSIGN(const std::string right, gguf::unspell_bytes(line.substr(space + 1)));
    const std::array ids = {find_token(tokens, left), find_token(tokens, right),
                            find_token(tokens, left + right)};
    // A merge into an added token would let text spell that token.
    if (std::ranges::find(ids, kNoToken) != ids.end()) continue;
    merges.emplace(pair_key(ids[0], ids[1]), Merge{rank, ids[2]});
  }
  return merges;
}

// Merges one word after another, lowest rank first and leftmost among equals, in time n log n.
class WordMerger {
 public:
  WordMerger(const MergesByPair& merges, Budget* budget) : merges_(merges), budget_(budget) {}

  void start_word(size_t bytes) {
    heed_a_stop();
    if (bytes <= symbols_.capacity()) return;
    if (budget_ != nullptr) {
      memory_.emplace(*budget_).grow(bytes * (sizeof(Symbol) + 2 * sizeof(uint64_t)));
    }
    symbols_.reserve(std::max(bytes, kUsualWordBytes));
    queue_.reserve(2 * symbols_.capacity());  // a merge takes one candidate, and offers two
  }

  void add(TokenId token) {
    const auto index = static_cast<int32_t>(symbols_.size());
    symbols_.push_back({token, index - 1, index + 1});
    offer(index - 1);
  }

  void finish_word(std::vector<TokenId>& tokens) {
    while (!queue_.empty()) {
      heed_a_stop();
      std::ranges::pop_heap(queue_, std::greater());
      const uint64_t candidate = queue_.back();
      queue_.pop_back();
      const auto index = static_cast<int32_t>(candidate & UINT32_MAX);
      if (symbols_[index].merge.rank == candidate >> 32) merge_with_next(index);
    }
    for (int32_t index = 0; exists(index); index = symbols_[index].next) {
      tokens.push_back(symbols_[index].token);
    }
    symbols_.clear();
  }

 private:
  static constexpr size_t kUsualWordBytes = 32;
  static constexpr Merge kNoMerge = {UINT32_MAX, kNoToken};

  struct Symbol {
    TokenId token;
    int32_t previous;
    int32_t next;
    Merge merge = kNoMerge;  // with the next; a candidate of another rank is stale
  };

  // It pays no steps: its time is nearly linear, and depends on what is cached.
  void heed_a_stop() const {
    if (budget_ != nullptr) budget_->spend(0);
  }

  bool exists(int32_t index) const { return index >= 0 && index < std::ssize(symbols_); }

  void offer(int32_t index) {
    if (!exists(index)) return;
    Symbol& symbol = symbols_[index];
    symbol.merge = kNoMerge;
    if (!exists(symbol.next)) return;
    const auto found = merges_.find(pair_key(symbol.token, symbols_[symbol.next].token));
    if (found == merges_.end()) return;
    symbol.merge = found->second;
    queue_.push_back(static_cast<uint64_t>(symbol.merge.rank) << 32 | index);
    std::ranges::push_heap(queue_, std::greater());
  }

  void merge_with_next(int32_t index) {
    Symbol& symbol = symbols_[index];
    Symbol& absorbed = symbols_[symbol.next];
    symbol.token = symbol.merge.result;
    symbol.next = absorbed.next;
    absorbed.merge = kNoMerge;
    if (exists(symbol.next)) symbols_[symbol.next].previous = index;
    offer(symbol.previous);
    offer(index);
  }

  const MergesByPair& merges_;
  Budget* budget_;
  std::optional<Reservation> memory_;
  std::vector<Symbol> symbols_;
  std::vector<uint64_t> queue_;  // a heap of (rank, index)
};

}  // namespace

struct Tokenizer::Parts {
  gguf::Vocabulary vocabulary;
  PreTokenizer pre_tokenizer;
  TokensByBytes ordinary;  // the keys of both point into the vocabulary
  std::map<std::string_view, TokenId> added;
  std::bitset<256> starts_added_token;
  MergesByPair merges;
  std::array<TokenId, 256> byte_tokens{};
};

Result<Tokenizer> Tokenizer::create(const gguf::Metadata& metadata) {
  VARVE_ASSIGN(gguf::Vocabulary vocabulary, gguf::read_vocabulary(metadata));
  VARVE_ASSIGN(const std::string pre, metadata.text("tokenizer.ggml.pre"));
  VARVE_ASSIGN(PreTokenizer pre_tokenizer, PreTokenizer::create(pre));
  auto parts = std::make_unique<Parts>(Parts{std::move(vocabulary), std::move(pre_tokenizer)});

  const auto& [bytes, kinds] = parts->vocabulary;
  parts->ordinary.reserve(bytes.size());
  for (TokenId token = 0; token < std::ssize(bytes); ++token) {
    using enum gguf::TokenKind;
    if (kinds[token] == normal) parts->ordinary.emplace(bytes[token], token);
    if ((kinds[token] == control || kinds[token] == user_defined) && !bytes[token].empty()) {
      parts->added.emplace(bytes[token], token);
      parts->starts_added_token.set(static_cast<uint8_t>(bytes[token][0]));
    }
  }
  for (int byte = 0; byte < 256; ++byte) {
    parts->byte_tokens[byte] = find_token(parts->ordinary, std::string(1, static_cast<char>(byte)));
  }
  VARVE_ASSIGN(parts->merges, read_merges(metadata, parts->ordinary));
  return Tokenizer(std::move(parts));
}

Tokenizer::Tokenizer(std::unique_ptr<const Parts> parts) : parts_(std::move(parts)) {}
Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

void Tokenizer::encode(std::string_view text, std::vector<TokenId>& tokens, Budget* budget) const {
  if (text.empty()) return;
  WordMerger merger(parts_->merges, budget);
  parts_->pre_tokenizer.split(repair_utf8(text), [&](std::string_view word) {
    if (parts_->pre_tokenizer.takes_whole_words()) {
      if (const TokenId token = find_token(parts_->ordinary, word); token != kNoToken) {
        tokens.push_back(token);
        return;
      }
    }
    merger.start_word(word.size());
    for (const char byte : word) {
      // Some vocabularies lack a few control bytes, which their own tokenizers drop.
      const TokenId token = parts_->byte_tokens[static_cast<uint8_t>(byte)];
      if (token != kNoToken) merger.add(token);
    }
    merger.finish_word(tokens);
  });
}

std::optional<TokenId> Tokenizer::added_token(std::string_view text) const {
  const auto found = parts_->added.find(text);
  return found == parts_->added.end() ? std::nullopt : std::optional(found->second);
}

// The last token that sorts before the text is either its start, or shares more with it than any
// token that is.
std::optional<TokenId> Tokenizer::leading_added_token(std::string_view text) const {
  while (!text.empty() && parts_->starts_added_token[static_cast<uint8_t>(text[0])]) {
    const auto after = parts_->added.upper_bound(text);
    if (after == parts_->added.begin()) break;
    const auto& [spelling, token] = *std::prev(after);
    if (text.starts_with(spelling)) return token;
    text = {text.begin(), std::ranges::mismatch(text, spelling).in1};
  }
  return std::nullopt;
}

const gguf::Vocabulary& Tokenizer::vocabulary() const { return parts_->vocabulary; }

}  // namespace varve::chat

#include "engine/formats/gguf/vocabulary.h"

#include <array>

namespace varve::gguf {
namespace {

// GPT-2's alphabet: a printable Latin-1 byte stands for itself, and the other 68 take the code
// points from 256 up, in order.
struct Alphabet {
  std::array<int16_t, 256> letter_of_byte{};
  std::array<int16_t, 256 + 68> byte_of_letter{};  // -1 outside the alphabet
};

constexpr Alphabet make_alphabet() {
  Alphabet alphabet;
  alphabet.byte_of_letter.fill(-1);
  int16_t next = 256;
  for (int16_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    const int16_t letter = printable ? byte : next++;
    alphabet.letter_of_byte[byte] = letter;
    alphabet.byte_of_letter[letter] = byte;
  }
  return alphabet;
}

constexpr Alphabet kAlphabet = make_alphabet();

Result<std::vector<TokenKind>> read_kinds(const Metadata& metadata, size_t tokens) {
  constexpr std::string_view kKey = "tokenizer.ggml.token_type";
  if (!metadata.has(kKey)) return std::vector<TokenKind>(tokens, TokenKind::normal);
  VARVE_ASSIGN(const auto ids, metadata.integers(kKey));
  if (ids.size() != tokens) {
    return make_error(ErrorCode::invalid_input, "the vocabulary has {} tokens but {} token types",
                      tokens, ids.size());
  }
  std::vector<TokenKind> kinds;
  kinds.reserve(tokens);
  for (const int64_t id : ids) {
    if (id < static_cast<int>(TokenKind::normal) || id > static_cast<int>(TokenKind::byte)) {
      return make_error(ErrorCode::invalid_input, "token {} has the unknown type {}", kinds.size(),
                        id);
    }
    kinds.push_back(static_cast<TokenKind>(id));
  }
  return kinds;
}

// An ordinary token that is not in the alphabet was added by hand, and stands for its own text.
std::string token_bytes(const std::string& spelling, TokenKind kind) {
  if (kind == TokenKind::unused) return {};
  if (kind != TokenKind::normal) return spelling;
  Result<std::string> bytes = unspell_bytes(spelling);
  if (!bytes.ok()) return spelling;
  return *std::move(bytes);
}

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) {
    const int letter = kAlphabet.letter_of_byte[static_cast<unsigned char>(byte)];
    if (letter < 0x80) {
      spelling += static_cast<char>(letter);
    } else {
      spelling += static_cast<char>(0xC0 | (letter >> 6));
      spelling += static_cast<char>(0x80 | (letter & 0x3F));
    }
  }
  return spelling;
}

Result<std::string> unspell_bytes(std::string_view spelling) {
  std::string bytes;
  for (size_t at = 0; at < spelling.size(); ++at) {
    size_t letter = static_cast<unsigned char>(spelling[at]);
    if (letter >= 0x80) {
      const bool paired =
          letter >= 0xC2 && at + 1 < spelling.size() && (spelling[at + 1] & 0xC0) == 0x80;
      letter = paired ? ((letter - 0xC0) << 6) | (spelling[++at] & 0x3F) : SIZE_MAX;
    }
    if (letter >= kAlphabet.byte_of_letter.size() || kAlphabet.byte_of_letter[letter] < 0) {
      return make_error(ErrorCode::invalid_input, "'{}' is not in the byte-level BPE alphabet",
                        spelling.substr(0, 80));
    }
    bytes += static_cast<char>(kAlphabet.byte_of_letter[letter]);
  }
  return bytes;
}

Result<Vocabulary> read_vocabulary(const Metadata& metadata) {
  VARVE_ASSIGN(const std::string model, metadata.text("tokenizer.ggml.model"));
  if (model != "gpt2") {
    return make_error(
        ErrorCode::unsupported,
        "the tokenizer is of the kind '{}'; only byte-level BPE ('gpt2') is supported", model);
  }
  VARVE_ASSIGN(const auto* tokens, metadata.texts("tokenizer.ggml.tokens"));
  if (tokens->empty()) return Error{ErrorCode::invalid_input, "the vocabulary is empty"};

  Vocabulary vocabulary;
  VARVE_ASSIGN(vocabulary.kinds, read_kinds(metadata, tokens->size()));
  vocabulary.bytes.reserve(tokens->size());
  for (size_t id = 0; id < tokens->size(); ++id) {
    vocabulary.bytes.push_back(token_bytes((*tokens)[id], vocabulary.kinds[id]));
  }
  return vocabulary;
}

}  // namespace varve::gguf

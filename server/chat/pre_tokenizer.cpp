#include "server/chat/pre_tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "server/chat/utf8.h"

namespace varve::chat {
namespace {

struct Rules {
  std::string_view name;
  std::string_view pattern;  // matches at every position
  bool composes = false;     // to NFC, first
  bool takes_whole_words = false;
};

constexpr std::string_view kGpt2Words =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?![^\s])|\s+)";

constexpr std::string_view kLlama3Words =
    R"('(?i:[stmd]|re|ve|ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?![^\s])|\s+)";
constexpr std::string_view kQwen2Words = R"('(?i:[stmd]|re|ve|ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
                                         R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?![^\s])|\s+)";

constexpr std::array kRules = {
    Rules{"gpt-2", kGpt2Words},
    // As Granite's own tokenizer has it. llama.cpp cuts out the digits first, as for smollm, which
    // differs where several spaces come before a digit.
    Rules{"refact", kGpt2Words},
    // GPT-2's, within the stretches between digits.
    Rules{"smollm",
          R"('(?:[stmd]|re|ve|ll)| ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+|\s+(?![^\s\p{N}])|\s+)"},
    Rules{.name = "llama-bpe", .pattern = kLlama3Words, .takes_whole_words = true},
    // The converter's name for many fine-tunes of Llama 3.
    Rules{"smaug-bpe", kLlama3Words},
    Rules{.name = "qwen2", .pattern = kQwen2Words, .composes = true},
    Rules{.name = "deepseek-r1-qwen", .pattern = kQwen2Words, .composes = true},
    Rules{.name = "qwen35",
          .pattern = R"('(?i:[stmd]|re|ve|ll)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N})"
                     R"(| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]|\s+(?![^\s])|\s+)",
          .composes = true},
};

// PCRE2's own \s takes in U+180E, which the models' tokenizers do not.
std::string with_unicode_space(std::string_view pattern) {
  std::string result(pattern);
  for (size_t at = 0; (at = result.find("\\s", at)) != std::string::npos;) {
    result.replace(at, 2, "\\p{White_Space}");
  }
  return result;
}

template <class T>
std::unique_ptr<T, void (*)(T*)> own(T* pointer, void (*release)(T*)) {
  if (pointer == nullptr) throw std::bad_alloc();
  return {pointer, release};
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

}  // namespace

Result<PreTokenizer> PreTokenizer::create(std::string_view name) {
  const auto* rules = std::ranges::find(kRules, name, &Rules::name);
  if (rules == kRules.end()) {
    std::string known;
    for (const Rules& other : kRules) known.append(known.empty() ? "" : ", ").append(other.name);
    return make_error(ErrorCode::unsupported, "the pre-tokenizer '{}' is not one of {}", name,
                      known);
  }
  const std::string pattern = with_unicode_space(rules->pattern);
  int error = 0;
  PCRE2_SIZE error_at = 0;
  pcre2_code* code = pcre2_compile(code_units(pattern), pattern.size(), PCRE2_UTF | PCRE2_ANCHORED,
                                   &error, &error_at, nullptr);
  if (code == nullptr) {
    return make_error(ErrorCode::unsupported, "PCRE2 error {} at offset {} of the pattern for {}",
                      error, error_at, name);
  }
  // Where executable memory is refused, the interpreter takes over.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  PreTokenizer result;
  result.pattern_ = own(code, pcre2_code_free);
  result.composes_ = rules->composes;
  result.takes_whole_words_ = rules->takes_whole_words;
  return result;
}

void PreTokenizer::split(std::string_view text,
                         const std::function<void(std::string_view)>& on_word) const {
  std::string composed;
  if (composes_) text = composed = to_nfc(text);

  const auto match = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // The patterns are linear, but a long run of spaces takes more steps than the default allows.
  pcre2_set_match_limit(context.get(), UINT32_MAX);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  for (size_t at = 0; at < text.size(); at = bounds[1]) {
    const int matched = pcre2_match(pattern_.get(), code_units(text), text.size(), at,
                                    PCRE2_NO_UTF_CHECK, match.get(), context.get());
    if (matched == PCRE2_ERROR_NOMEMORY) throw std::bad_alloc();
    VARVE_CHECK(matched > 0);
    on_word(text.substr(at, bounds[1] - at));
  }
}

}  // namespace varve::chat

#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "engine/seam/status.h"

struct pcre2_real_code_8;

namespace varve::chat {

// Cuts text into the words within which BPE merges.
class PreTokenizer {
 public:
  // `name` is a value of tokenizer.ggml.pre.
  static Result<PreTokenizer> create(std::string_view name);

  // `text` is valid UTF-8. A word is valid only during its call.
  void split(std::string_view text, const std::function<void(std::string_view)>& on_word) const;
  // Whether a word that is a token is taken as it is, whatever the merges would make of it.
  bool takes_whole_words() const { return takes_whole_words_; }

 private:
  PreTokenizer() = default;

  std::shared_ptr<const pcre2_real_code_8> pattern_;
  bool composes_ = false;
  bool takes_whole_words_ = false;
};

}  // namespace varve::chat

// From a template's output to tokens: added tokens are found in its markup, and it is cut into
// turns, so that a follow-up has only its new turns tokenized.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "server/chat/tokenizer.h"

namespace varve::jinja {
class Text;
}

namespace varve::chat {

// One turn of a prompt before it is tokenized: stretches of text, each ended by an added token or
// by the end of the turn.
struct TurnText {
  struct Marker {
    size_t offset = 0;  // into `text`, which does not spell it
    TokenId token = 0;

    bool operator==(const Marker&) const = default;
  };

  std::string text;
  std::vector<Marker> markers;

  bool operator==(const TurnText&) const = default;
};

// Each of a picture's tokens, and a picture as a template writes it.
inline constexpr std::string_view kPicturePad = "<|image_pad|>";
inline constexpr std::string_view kPictureMarkup = "<|vision_start|><|image_pad|><|vision_end|>";

// A turn starts at each of `openers` that has text before it. There is at least one. Only markup
// yields added tokens, so no text from a request ever does.
std::vector<TurnText> cut_into_turns(const jinja::Text& prompt, const Tokenizer& tokenizer,
                                     std::span<const TokenId> openers = {});

// Repeats the nth pad as often as the nth size says. False if there are more pads or fewer.
bool widen_pads(std::vector<TurnText>& turns, TokenId pad, std::span<const int32_t> sizes);

std::vector<TokenId> tokenize(const TurnText& turn, const Tokenizer& tokenizer,
                              Budget* budget = nullptr);
// For varve's own words, in which an added token's spelling is that token.
std::vector<TokenId> tokenize_markup(std::string_view markup, const Tokenizer& tokenizer);

}  // namespace varve::chat

#include "server/chat/turns.h"

#include <algorithm>

#include "server/jinja/text.h"

namespace varve::chat {
namespace {

void add_markup(std::string_view markup, const Tokenizer& tokenizer,
                std::span<const TokenId> openers, std::vector<TurnText>& turns) {
  while (!markup.empty()) {
    const std::optional<TokenId> token = tokenizer.leading_added_token(markup);
    if (!token) {
      turns.back().text += markup[0];
      markup.remove_prefix(1);
      continue;
    }
    if (!turns.back().text.empty() && std::ranges::count(openers, *token) > 0) turns.emplace_back();
    turns.back().markers.push_back({turns.back().text.size(), *token});
    markup.remove_prefix(tokenizer.vocabulary().bytes[*token].size());
  }
}

}  // namespace

std::vector<TurnText> cut_into_turns(const jinja::Text& prompt, const Tokenizer& tokenizer,
                                     std::span<const TokenId> openers) {
  std::vector<TurnText> turns(1);
  prompt.for_each_stretch([&](std::string_view bytes, jinja::Origin origin) {
    if (origin == jinja::Origin::markup) {
      add_markup(bytes, tokenizer, openers, turns);
    } else {
      turns.back().text += bytes;
    }
  });
  return turns;
}

bool widen_pads(std::vector<TurnText>& turns, TokenId pad, std::span<const int32_t> sizes) {
  for (TurnText& turn : turns) {
    if (std::ranges::count(turn.markers, pad, &TurnText::Marker::token) == 0) continue;
    for (const TurnText::Marker marker : std::exchange(turn.markers, {})) {
      const bool is_pad = marker.token == pad;
      if (is_pad && sizes.empty()) return false;
      turn.markers.insert(turn.markers.end(), is_pad ? sizes[0] : 1, marker);
      if (is_pad) sizes = sizes.subspan(1);
    }
  }
  return sizes.empty();
}

std::vector<TokenId> tokenize(const TurnText& turn, const Tokenizer& tokenizer, Budget* budget) {
  const std::string_view text = turn.text;
  std::vector<TokenId> tokens;
  size_t done = 0;
  for (const auto& [offset, token] : turn.markers) {
    tokenizer.encode(text.substr(done, offset - done), tokens, budget);
    tokens.push_back(token);
    done = offset;
  }
  tokenizer.encode(text.substr(done), tokens, budget);
  return tokens;
}

std::vector<TokenId> tokenize_markup(std::string_view markup, const Tokenizer& tokenizer) {
  std::vector<TurnText> turns(1);
  add_markup(markup, tokenizer, {}, turns);
  return tokenize(turns[0], tokenizer);
}

}  // namespace varve::chat

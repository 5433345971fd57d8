#pragma once

#include <span>

#include "engine/protocol/messages.h"
#include "kernels/ops/operands.h"

// Where a request's pictures are among its tokens.
namespace varve::vision {

// Whether they lie in order within the prompt, before its last token, and none has more than
// `most_tokens`.
Status check_pictures(const wire::Submit& request, int32_t most_tokens);

// How far the token's place for RoPE lags behind its position. A picture that starts at place p
// gives its tokens (p, p + row, p + column), and text goes on at p + max(rows, columns).
ops::Place lag_at(std::span<const wire::Picture> pictures, int32_t position);

}  // namespace varve::vision

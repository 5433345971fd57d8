// The spellings of the numbers within bounds.
#pragma once

#include "server/grammar/builder.h"
#include "server/schema/shapes.h"

namespace varve::grammar {

// A rule. Nothing if the multiples take too many states, or the budget is spent.
std::optional<State> number_rule(Builder& builder, const schema::NumberShape& shape,
                                 Budget& budget);

}  // namespace varve::grammar

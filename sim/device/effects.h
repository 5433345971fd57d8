#pragma once

#include "sim/device/context.h"

namespace varve::sim {

// Whether it changes memory in shape mode too.
bool acts_in_shape_mode(const Operation& operation);

// Does to memory what the operation does. Its regions are known to be sound.
// In shape mode `random` routes the tokens to experts.
void apply(const Operation& operation, Context& context, const Unit& unit, Random& random);

}  // namespace varve::sim

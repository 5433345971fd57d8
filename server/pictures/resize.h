#pragma once

#include <span>
#include <vector>

#include "engine/seam/budget.h"
#include "server/pictures/size.h"

namespace varve::pictures {

// Bicubic, of pixels with three colours. It gives what Pillow gave the model in training, to within
// a level or two.
std::vector<uint8_t> resize(std::span<const uint8_t> pixels, Size from, Size to, Budget& budget);

}  // namespace varve::pictures

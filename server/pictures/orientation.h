#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "server/pictures/size.h"

namespace varve::pictures {

inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// A camera stores pixels as its sensor lay. These steps, in this order, set them upright.
struct Orientation {
  bool reverse_columns = false;
  bool reverse_rows = false;
  bool transpose = false;

  // Upright if the data is empty or damaged. It may begin with kExifPrefix.
  static Orientation from_exif(std::string_view data);

  Size upright(Size stored) const { return transpose ? Size{stored.height, stored.width} : stored; }
  bool operator==(const Orientation&) const = default;
};

// Of pixels with three colours.
std::vector<uint8_t> turn_upright(std::span<const uint8_t> pixels, Size stored,
                                  Orientation orientation);

}  // namespace varve::pictures

#include "server/pictures/orientation.h"

#include <algorithm>

namespace varve::pictures {
namespace {

// EXIF data is a TIFF file, whose first directory has the orientation.
size_t orientation_tag(std::string_view tiff) {
  constexpr size_t kEntryBytes = 12;  // tag, type, count and value
  constexpr size_t kOrientationTag = 0x112;
  const bool big_endian = tiff.starts_with("MM");
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (big_endian ? i : bytes - 1 - i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) == kOrientationTag) return number(entry + 8, 2);
  }
  return 0;
}

}  // namespace

Orientation Orientation::from_exif(std::string_view data) {
  if (data.starts_with(kExifPrefix)) data.remove_prefix(kExifPrefix.size());
  const size_t value = orientation_tag(data);
  return {.reverse_columns = value == 2 || value == 3 || value == 7 || value == 8,
          .reverse_rows = value == 3 || value == 4 || value == 6 || value == 7,
          .transpose = value >= 5 && value <= 8};
}

std::vector<uint8_t> turn_upright(std::span<const uint8_t> pixels, Size stored,
                                  Orientation orientation) {
  std::vector<uint8_t> turned(pixels.size());
  for (int64_t row = 0; row < stored.height; ++row) {
    const int64_t y = orientation.reverse_rows ? stored.height - 1 - row : row;
    for (int64_t column = 0; column < stored.width; ++column) {
      const int64_t x = orientation.reverse_columns ? stored.width - 1 - column : column;
      const int64_t place = orientation.transpose ? x * stored.height + y : y * stored.width + x;
      std::copy_n(&pixels[3 * (row * stored.width + column)], 3, &turned[3 * place]);
    }
  }
  return turned;
}

}  // namespace varve::pictures

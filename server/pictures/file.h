// From a picture's data URL to the pixels that the engine's encoder takes. The header is read
// first, which tells how many tokens the picture becomes and what decoding it will cost. The usual
// libraries decode it (formats.h), and pixel_cache.h keeps the results.
//
// Any thread may call these. An error is the client's, and reads as the rest of a sentence about
// the picture.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/seam/budget.h"
#include "server/pictures/orientation.h"
#include "server/pictures/size.h"

namespace varve::pictures {

inline constexpr int64_t kMaxPixels = 40'000'000;
inline constexpr int32_t kMaxSide = 16384;

// What the model's encoder takes.
struct Scale {
  int32_t token_side = 0;  // in pixels
  int32_t most_tokens = 0;
};

// A picture of which only the header has been read.
struct File {
  std::string bytes;
  Size size;  // as stored
  Orientation orientation;
  Size tokens;  // columns and rows, upright
  uint64_t hash_low = 0;
  uint64_t hash_high = 0;
};

Result<File> read_data_url(std::string_view url, Scale scale);
Result<File> read_file_header(std::string bytes, Scale scale);

// The whole tokens that keep the picture's shape and size best: at least 64, within the limit.
Size tokens_for(Size pixels, Scale scale);

// Red, green and blue, upright and at the size of its tokens. What is transparent becomes white.
// The caller has paid its cost. Soon after the budget is stopped, it throws a Failure.
Result<std::vector<uint8_t>> decode(const File& file, Scale scale, Budget& budget);
Budget::Cost cost_of_decoding(const File& file);

}  // namespace varve::pictures

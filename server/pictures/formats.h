// The picture formats, each read by its usual library. An error says what is wrong with the file,
// in the library's words. A lack of memory is thrown.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/seam/budget.h"
#include "server/pictures/orientation.h"
#include "server/pictures/size.h"

namespace varve::pictures {

struct Header {
  Size size;
  Orientation orientation;
};

// These take time and memory in proportion to the file, whatever size it declares.
Result<Header> read_jpeg_header(std::string_view file);
Result<Header> read_png_header(std::string_view file);
Result<Header> read_gif_header(std::string_view file);
Result<Header> read_webp_header(std::string_view file);

// Red, green and blue of the first frame, at the header's size and as stored. They pay nothing,
// but throw a Failure soon after the budget is stopped.
Result<std::vector<uint8_t>> decode_jpeg(std::string_view file, Budget& budget);
Result<std::vector<uint8_t>> decode_png(std::string_view file, Budget& budget);
Result<std::vector<uint8_t>> decode_gif(std::string_view file, Budget& budget);
Result<std::vector<uint8_t>> decode_webp(std::string_view file, Budget& budget);

// From four bytes a pixel, the last its opacity, to three. `to` may begin where `from` does.
inline void lay_on_white(std::span<const uint8_t> from, uint8_t* to) {
  for (size_t at = 0; at < from.size(); at += 4) {
    const int32_t opacity = from[at + 3];
    for (size_t colour = 0; colour < 3; ++colour) {
      *to++ = static_cast<uint8_t>(255 - ((255 - from[at + colour]) * opacity + 127) / 255);
    }
  }
}

inline const uint8_t* unsigned_bytes(std::string_view text) {
  return reinterpret_cast<const uint8_t*>(text.data());
}

inline Error unreadable(std::string why) { return {ErrorCode::invalid_input, std::move(why)}; }

}  // namespace varve::pictures

#include "sim/clients/pictures.h"

#include <openssl/evp.h>
#include <png.h>

#include <vector>

#include "engine/seam/random.h"
#include "sim/scenario/scenario.h"

namespace varve::sim {

std::string picture_base64(int64_t number) {
  const int width = number <= kPictures / 2 ? 12 : 5;
  const int height = 9;
  Random random(number);
  std::vector<uint8_t> pixels(size_t{3} * width * height);
  for (uint8_t& byte : pixels) byte = static_cast<uint8_t>(random.below(256));
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep bytes, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(reinterpret_cast<char*>(bytes), size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  // What zlib makes of the same bytes differs between its versions.
  png_set_compression_level(png, 0);
  png_set_filter(png, 0, PNG_FILTER_NONE);
  png_set_IHDR(png, info, width, height, 8, PNG_COLOR_TYPE_RGB, PNG_INTERLACE_NONE, 0, 0);
  png_write_info(png, info);
  for (int row = 0; row < height; ++row) png_write_row(png, &pixels[3 * width * row]);
  png_write_end(png, info);
  png_destroy_write_struct(&png, &info);
  std::string text(file.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<uint8_t*>(text.data()),
                              reinterpret_cast<const uint8_t*>(file.data()),
                              static_cast<int>(file.size())));
  return text;
}

std::string picture_url(int64_t number) {
  return "data:image/png;base64," + picture_base64(number);
}

}  // namespace varve::sim

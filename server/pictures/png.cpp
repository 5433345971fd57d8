// PNG, by libpng.

#include <png.h>

#include <array>
#include <new>

#include "server/pictures/formats.h"

namespace varve::pictures {
namespace {

// With the last row libpng inflates all the data that is left, which a small file can make
// gigabytes. So it may read no more then than a row could need, and this much.
constexpr size_t kPngSlackBytes = 64 << 10;

class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : unread_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, pass_over)),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Result<Header> read_header() {
    if (info_ == nullptr) throw std::bad_alloc();
    VARVE_TRY(attempt([&] {
      png_set_read_fn(png_, this, read);
      // Of the optional chunks only transparency and EXIF data matter. Others may be compressed.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_AS_DEFAULT, unsigned_bytes("eXIf"), 1);
      png_read_info(png_, info_);
    }));
    png_uint_32 exif_bytes = 0;
    png_bytep exif = nullptr;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return Header{{static_cast<int32_t>(png_get_image_width(png_, info_)),
                   static_cast<int32_t>(png_get_image_height(png_, info_))},
                  Orientation::from_exif({reinterpret_cast<const char*>(exif), exif_bytes})};
  }

  Result<std::vector<uint8_t>> decode(Budget& budget) {
    VARVE_ASSIGN(const Header header, read_header());
    const Size size = header.size;
    int passes = 0;
    VARVE_TRY(attempt([&] {
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    }));
    const size_t row_bytes = png_get_rowbytes(png_, info_);
    std::vector<uint8_t> pixels(row_bytes * size.height);
    VARVE_TRY(attempt([&] {
      for (int64_t row = 0, rows = int64_t{passes} * size.height; row < rows; ++row) {
        if (row + 1 == rows) unread_ = unread_.substr(0, 4 * row_bytes + kPngSlackBytes);
        budget.spend(0);
        png_read_row(png_, &pixels[row % size.height * row_bytes], nullptr);
      }
    }));
    if (png_get_channels(png_, info_) == 4) lay_on_white(pixels, pixels.data());
    pixels.resize(3 * size.area());
    return pixels;
  }

 private:
  // The library leaves by longjmp, so `calls` holds nothing that has a destructor.
  Status attempt(const auto& calls) {
    if (setjmp(png_jmpbuf(png_)) == 0) {
      calls();
      return {};
    }
    if (std::string_view(message_.data()).ends_with("memory")) throw std::bad_alloc();
    return unreadable(message_.data());
  }

  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto& kept = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::string_view(message).copy(kept.data(), kept.size() - 1);
    png_longjmp(png, 1);
  }

  static void pass_over(png_structp /*png*/, png_const_charp /*warning*/) {}

  static void read(png_structp png, png_bytep into, size_t bytes) {
    std::string_view& unread = static_cast<PngReader*>(png_get_io_ptr(png))->unread_;
    if (bytes > unread.size()) png_error(png, "its data does not end where it should");
    unread.remove_prefix(unread.copy(reinterpret_cast<char*>(into), bytes));
  }

  std::string_view unread_;
  std::array<char, 128> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

Result<Header> read_png_header(std::string_view file) { return PngReader(file).read_header(); }
Result<std::vector<uint8_t>> decode_png(std::string_view file, Budget& budget) {
  return PngReader(file).decode(budget);
}

}  // namespace varve::pictures

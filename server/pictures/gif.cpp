// The first frame of a GIF, by giflib.

#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <new>

#include "server/pictures/formats.h"

namespace varve::pictures {
namespace {

// The first row and the step of each pass over a frame.
using GifPass = std::pair<int32_t, int32_t>;
constexpr std::array<GifPass, 1> kPlainPasses{{{0, 1}}};
constexpr std::array<GifPass, 4> kInterlacedPasses{{{0, 8}, {4, 8}, {2, 4}, {1, 2}}};

class GifReader {
 public:
  explicit GifReader(std::string_view file) : unread_(file) {}
  ~GifReader() { DGifCloseFile(gif_, nullptr); }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;

  Result<Header> read_header() {
    int error = 0;
    gif_ = DGifOpen(this, read, &error);
    if (gif_ == nullptr) return failure(error);
    for (GifRecordType record{}; record != IMAGE_DESC_RECORD_TYPE;) {
      VARVE_TRY(check(DGifGetRecordType(gif_, &record)));
      if (record == TERMINATE_RECORD_TYPE) return unreadable("it has no frame");
      if (record == EXTENSION_RECORD_TYPE) VARVE_TRY(read_extension());
    }
    VARVE_TRY(check(DGifGetImageDesc(gif_)));
    // As in browsers, a frame that sticks out makes the picture larger.
    const GifImageDesc& frame = gif_->Image;
    return Header{{std::max(gif_->SWidth, frame.Left + frame.Width),
                   std::max(gif_->SHeight, frame.Top + frame.Height)}};
  }

  Result<std::vector<uint8_t>> decode(Budget& budget) {
    VARVE_ASSIGN(const Header header, read_header());
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* map = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (map == nullptr || frame.Width < 1)
      return unreadable("its frame has no colours or no pixels");
    std::array<GifColorType, 256> colours{};
    std::copy_n(map->Colors, std::min<size_t>(map->ColorCount, colours.size()), colours.begin());
    if (control_.TransparentColor >= 0) colours.at(control_.TransparentColor) = {255, 255, 255};

    std::vector<uint8_t> pixels(3 * header.size.area(), 255);
    std::vector<GifPixelType> line(frame.Width);
    using Passes = std::span<const GifPass>;
    for (const auto& [first, step] :
         frame.Interlace ? Passes(kInterlacedPasses) : Passes(kPlainPasses)) {
      for (int64_t row = first; row < frame.Height; row += step) {
        budget.spend(0);
        VARVE_TRY(check(DGifGetLine(gif_, line.data(), frame.Width)));
        uint8_t* to = &pixels[3 * ((frame.Top + row) * header.size.width + frame.Left)];
        for (const GifPixelType index : line) {
          *to++ = colours[index].Red;
          *to++ = colours[index].Green;
          *to++ = colours[index].Blue;
        }
      }
    }
    return pixels;
  }

 private:
  Status read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    VARVE_TRY(check(DGifGetExtension(gif_, &code, &block)));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
      DGifExtensionToGCB(block[0], block + 1, &control_);
    }
    while (block != nullptr) VARVE_TRY(check(DGifGetExtensionNext(gif_, &block)));
    return {};
  }

  Status check(int result) const { return result == GIF_OK ? Status() : failure(gif_->Error); }

  static Error failure(int error) {
    if (error == D_GIF_ERR_NOT_ENOUGH_MEM) throw std::bad_alloc();
    const char* words = GifErrorString(error);
    return unreadable(words != nullptr ? words : "it is cut off");
  }

  static int read(GifFileType* gif, GifByteType* into, int bytes) {
    std::string_view& unread = static_cast<GifReader*>(gif->UserData)->unread_;
    const size_t count = unread.copy(reinterpret_cast<char*>(into), bytes);
    unread.remove_prefix(count);
    return static_cast<int>(count);
  }

  std::string_view unread_;
  GifFileType* gif_ = nullptr;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

Result<Header> read_gif_header(std::string_view file) { return GifReader(file).read_header(); }
Result<std::vector<uint8_t>> decode_gif(std::string_view file, Budget& budget) {
  return GifReader(file).decode(budget);
}

}  // namespace varve::pictures

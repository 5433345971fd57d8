// JPEG, by libjpeg-turbo.

#include <cstdio>  // jpeglib.h needs it first
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <csetjmp>
#include <new>
#include <optional>

#include "server/pictures/formats.h"

namespace varve::pictures {
namespace {

// A progressive file has about ten. One of a dozen bytes costs a pass over the whole picture.
constexpr int kMostJpegScans = 64;

class JpegReader {
 public:
  explicit JpegReader(std::string_view file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = give_up;
    errors_.emit_message = judge_warning;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Result<Header> read_header() {
    VARVE_TRY(attempt([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, unsigned_bytes(file_), file_.size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, read_metadata);
      jpeg_read_header(&jpeg_, TRUE);
    }));
    return Header{
        {static_cast<int32_t>(jpeg_.image_width), static_cast<int32_t>(jpeg_.image_height)},
        orientation_.value_or(Orientation())};
  }

  Result<std::vector<uint8_t>> decode(Budget& budget) {
    budget_ = &budget;
    VARVE_ASSIGN(const Header header, read_header());
    const bool is_for_print = jpeg_.out_color_space == JCS_CMYK;
    if (!is_for_print) jpeg_.out_color_space = JCS_RGB;
    const size_t width = header.size.width;
    std::vector<uint8_t> pixels(3 * header.size.area());
    std::vector<uint8_t> inks(4 * width);
    VARVE_TRY(attempt([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        uint8_t* row = &pixels[3 * width * jpeg_.output_scanline];
        uint8_t* into = is_for_print ? inks.data() : row;
        jpeg_read_scanlines(&jpeg_, &into, 1);
        // Inks are stored inverted, as Photoshop does: 255 is none.
        for (size_t at = 0; is_for_print && at < 3 * width; ++at) {
          row[at] =
              static_cast<uint8_t>((inks[at / 3 * 4 + at % 3] * inks[at / 3 * 4 + 3] + 127) / 255);
        }
      }
    }));
    return pixels;
  }

 private:
  // The library leaves by longjmp, so `calls` holds nothing that has a destructor.
  Status attempt(const auto& calls) {
    if (setjmp(failed_) == 0) {
      calls();
      return {};
    }
    if (budget_ != nullptr) budget_->spend(0);
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (jpeg_.input_scan_number > kMostJpegScans) {
      return unreadable(fmt::format("it has more than {} scans", kMostJpegScans));
    }
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    return unreadable(message.data());
  }

  static JpegReader& of(auto* jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }

  [[noreturn]] static void give_up(j_common_ptr jpeg) { std::longjmp(of(jpeg).failed_, 1); }

  // After these the library would make pixels up. A sequential file may lack its last marker.
  static void judge_warning(j_common_ptr jpeg, int /*level*/) {
    const jpeg_decompress_struct& own = of(jpeg).jpeg_;
    const int code = jpeg->err->msg_code;
    const bool must_end_properly =
        own.progressive_mode != 0 || own.arith_code != 0 || own.comps_in_scan < own.num_components;
    if (code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC ||
        (code == JWRN_JPEG_EOF && must_end_properly)) {
      give_up(jpeg);
    }
  }

  static void watch_progress(j_common_ptr jpeg) {
    const JpegReader& reader = of(jpeg);
    const bool is_stopped = reader.budget_ != nullptr && reader.budget_->stopped();
    if (is_stopped || reader.jpeg_.input_scan_number > kMostJpegScans) give_up(jpeg);
  }

  // jpeg_save_markers() would take quadratic time over a file of many.
  static boolean read_metadata(j_decompress_ptr jpeg) {
    const std::string_view rest(reinterpret_cast<const char*>(jpeg->src->next_input_byte),
                                jpeg->src->bytes_in_buffer);
    if (rest.size() < 2) return TRUE;
    const size_t length = std::max(256 * unsigned_bytes(rest)[0] + unsigned_bytes(rest)[1], 2);
    const std::string_view contents = rest.substr(2, length - 2);
    std::optional<Orientation>& orientation = of(jpeg).orientation_;
    if (contents.starts_with(kExifPrefix) && !orientation)
      orientation = Orientation::from_exif(contents);
    jpeg->src->skip_input_data(jpeg, static_cast<long>(length));
    return TRUE;
  }

  std::string_view file_;
  Budget* budget_ = nullptr;  // while it decodes
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = watch_progress};
  std::jmp_buf failed_{};
  std::optional<Orientation> orientation_;
};

}  // namespace

Result<Header> read_jpeg_header(std::string_view file) { return JpegReader(file).read_header(); }
Result<std::vector<uint8_t>> decode_jpeg(std::string_view file, Budget& budget) {
  return JpegReader(file).decode(budget);
}

}  // namespace varve::pictures

// A WebP picture, or the first frame of an animation, by libwebp.

#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>
#include <new>

#include "server/pictures/formats.h"

namespace varve::pictures {
namespace {

using Demuxer = std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)>;

Result<Demuxer> open_webp(std::string_view file) {
  const WebPData data{unsigned_bytes(file), file.size()};
  Demuxer demuxer(WebPDemux(&data), WebPDemuxDelete);
  if (!demuxer) return unreadable("it is cut off, or its chunks are not valid");
  return demuxer;
}

Size canvas_of(const Demuxer& demuxer) {
  return {static_cast<int32_t>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_WIDTH)),
          static_cast<int32_t>(WebPDemuxGetI(demuxer.get(), WEBP_FF_CANVAS_HEIGHT))};
}

}  // namespace

Result<Header> read_webp_header(std::string_view file) {
  VARVE_ASSIGN(const Demuxer demuxer, open_webp(file));
  WebPChunkIterator exif{};
  WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif);
  return Header{
      canvas_of(demuxer),
      Orientation::from_exif({reinterpret_cast<const char*>(exif.chunk.bytes), exif.chunk.size})};
}

Result<std::vector<uint8_t>> decode_webp(std::string_view file, Budget& budget) {
  VARVE_ASSIGN(const Demuxer demuxer, open_webp(file));
  const Size canvas = canvas_of(demuxer);
  WebPIterator frame{};
  WebPDecoderConfig config;
  if (WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0 || WebPInitDecoderConfig(&config) == 0) {
    return unreadable("it has no frame");
  }
  // The demuxer has checked that the frame lies within the canvas.
  std::vector<uint8_t> pixels(4 * canvas.area());
  const size_t corner = 4 * (int64_t{frame.y_offset} * canvas.width + frame.x_offset);
  config.output.colorspace = MODE_RGBA;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {&pixels[corner], 4 * canvas.width, pixels.size() - corner};
  const std::unique_ptr<WebPIDecoder, void (*)(WebPIDecoder*)> decoder(
      WebPIDecode(nullptr, 0, &config), WebPIDelete);
  if (!decoder) throw std::bad_alloc();
  // The library can be stopped only by giving it the file in slices.
  constexpr size_t kSlices = 16;
  VP8StatusCode status = VP8_STATUS_SUSPENDED;
  for (size_t slice = 1; slice <= kSlices && status == VP8_STATUS_SUSPENDED; ++slice) {
    budget.spend(0);
    status =
        WebPIUpdate(decoder.get(), frame.fragment.bytes, frame.fragment.size * slice / kSlices);
  }
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status != VP8_STATUS_OK) return unreadable("its frame cannot be decoded");
  lay_on_white(pixels, pixels.data());
  pixels.resize(3 * canvas.area());
  return pixels;
}

}  // namespace varve::pictures

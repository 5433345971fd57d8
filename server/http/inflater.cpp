#include "server/http/inflater.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

namespace varve::http {
namespace {

constexpr size_t kSliceInputBytes = 32 << 10;
constexpr size_t kSliceOutputBytes = 128 << 10;
constexpr int kEitherHeader = 32;

}  // namespace

Inflater::Inflater(std::string_view compressed)
    : unread_(compressed), stream_(std::make_unique<z_stream>()) {
  if (inflateInit2(stream_.get(), MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

Status Inflater::inflate_some(std::string& output) {
  const size_t before = output.size();
  output.resize(before + kSliceOutputBytes);
  const size_t offered = std::min(unread_.size(), kSliceInputBytes);
  stream_->next_in = reinterpret_cast<const Bytef*>(unread_.data());
  stream_->avail_in = static_cast<uInt>(offered);
  stream_->next_out = reinterpret_cast<Bytef*>(&output[before]);
  stream_->avail_out = kSliceOutputBytes;
  int result = inflate(stream_.get(), Z_NO_FLUSH);
  // A gzip file may be several, one after the other.
  while (result == Z_STREAM_END && stream_->avail_in > 0 && stream_->avail_out > 0) {
    inflateReset(stream_.get());
    result = inflate(stream_.get(), Z_NO_FLUSH);
  }
  unread_.remove_prefix(offered - stream_->avail_in);
  output.resize(output.size() - stream_->avail_out);
  if (result == Z_MEM_ERROR) throw std::bad_alloc();
  if (result == Z_STREAM_END) {
    is_done_ = unread_.empty();
    inflateReset(stream_.get());
  } else if (result != Z_OK) {
    return Error{ErrorCode::invalid_input,
                 stream_->msg != nullptr ? stream_->msg : "it is cut off"};
  }
  return {};
}

}  // namespace varve::http

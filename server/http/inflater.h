// Decompresses a request's body, a slice at a time.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "engine/seam/status.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's

namespace varve::http {

class Inflater {
 public:
  // Of gzip or zlib data, which outlives this.
  explicit Inflater(std::string_view compressed);
  ~Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  // Appends about a millisecond's work to `output`. An error is the data's.
  Status inflate_some(std::string& output);
  bool is_done() const { return is_done_; }

 private:
  std::string_view unread_;
  std::unique_ptr<z_stream_s> stream_;
  bool is_done_ = false;
};

}  // namespace varve::http

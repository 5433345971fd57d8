#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/seam/files.h"

namespace varve::wire {

// How a session file begins. The engine writes it, and the server reads it to make the request that
// restores the session. docs/formats.md gives the format.
struct SessionHead {
  int32_t vocabulary = 0;
  std::vector<int32_t> tokens;
  std::vector<int32_t> boundaries;
  uint32_t version = 2;

  std::string to_bytes() const;
  // invalid_input if the file is something else, of another version, or damaged.
  static Result<SessionHead> read(File& file);
};

}  // namespace varve::wire

#pragma once

#include <string>
#include <utility>
#include <vector>

#include "engine/formats/gguf/model_file.h"

namespace varve::gguf {

// What one file declares.
struct Header {
  Metadata metadata;
  std::vector<std::pair<std::string, Tensor>> tensors;  // by offset; inside the file, and disjoint
};

Result<Header> read_header(File& file);

}  // namespace varve::gguf

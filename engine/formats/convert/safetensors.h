#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/seam/files.h"

namespace varve::convert {

struct StoredTensor {
  std::string dtype;            // "BF16"
  std::vector<uint64_t> shape;  // row length last
  std::span<const std::byte> bytes;
};

// The tensors of a folder's safetensors files, mapped.
struct Safetensors {
  std::map<std::string, StoredTensor, std::less<>> tensors;
  std::vector<std::unique_ptr<Mapping>> mappings;
};

// model.safetensors, and model-00001-of-00004.safetensors and its like.
bool is_weights_file(std::string_view name);

Result<Safetensors> open_safetensors(FileSystem& files, const std::string& folder);

}  // namespace varve::convert

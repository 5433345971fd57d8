#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "engine/formats/gguf/model_file.h"

namespace varve::gguf {

struct TensorPlan {
  std::string name;
  TensorType type = TensorType::f32;
  std::vector<uint64_t> shape;  // row length first
  size_t file = 0;              // which file of a split model holds it
};

// Writes the headers, lets `fill` write the tensors' contents in any order, and only then gives the
// files their names; after a failure none is left. What `fill` skips is a hole of zeros.
// A split model's files are named STEM-00001-of-0000N.gguf. Returns the first file's path.
Result<std::string> write_model(FileSystem& files, const std::string& path, Metadata metadata,
                                std::span<const TensorPlan> tensors,
                                const std::function<Status(const ModelFile&)>& fill);

// For `fill`. `offset` counts from the start of the tensor. Tasks may call it side by side.
Status write_tensor(const ModelFile& model, const Tensor& tensor, uint64_t offset,
                    std::span<const std::byte> bytes);

}  // namespace varve::gguf

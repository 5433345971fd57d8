// Converts a Hugging Face checkpoint (config.json, tokenizer.json and safetensors files) to GGUF.
// Start with convert.cpp: config.h gives the geometry, gguf/tensors.h says where in the checkpoint
// each tensor comes from, and checkpoint.h reads it row by row from the mapped files.
#pragma once

#include <optional>
#include <string>

#include "engine/formats/convert/progress.h"
#include "engine/seam/files.h"
#include "kernels/quant/tensor_type.h"

namespace varve::convert {

struct Conversion {
  std::string folder;  // as transformers saves a model
  std::string output;
  std::string model_name;
  std::optional<TensorType> type;  // by default the checkpoint's own
  bool weights = true;  // without them only the header is written, and the rest is a hole
};

// Whether conversion reads a file of this name.
bool is_checkpoint_file(std::string_view name);

// Whether the folder's config.json and tokenizer can be converted; needs no weights.
Status check_convertible(FileSystem& files, const std::string& folder);

Status convert_checkpoint(FileSystem& files, const Conversion& conversion, Progress& progress);

}  // namespace varve::convert

// Reading and writing GGUF, llama.cpp's format for models. Start here: open_model() reads the
// headers of a model's files and checks every range in them, and a ModelFile owns the open files.
// No weights are read. architectures.h is the table of architectures that varve runs, geometry.h
// turns a file's keys into sizes, and writer.h makes files.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/formats/gguf/metadata.h"
#include "engine/seam/files.h"
#include "kernels/quant/tensor_type.h"

namespace varve::gguf {

struct Tensor {
  TensorType type = TensorType::f32;
  std::vector<uint64_t> shape;  // row length first
  size_t file = 0;              // index into ModelFile::files
  uint64_t offset = 0;          // from the start of that file
  uint64_t bytes = 0;
};

// Fails if no tensor can have this type and shape. `shape` is not empty.
Result<uint64_t> tensor_bytes(TensorType type, std::span<const uint64_t> shape);

// A model in one GGUF file or several, with every tensor's range checked against its file.
struct ModelFile {
  Metadata metadata;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::vector<std::unique_ptr<File>> files;
};

// The one tensor that stays on disk: a token reads only a few of its rows.
inline constexpr const char* kNgramTableTensor = "per_layer_token_embd.weight";

// Of all the others.
uint64_t resident_bytes(const ModelFile& model);

// `path` may name any file of a split model. Reads the headers only.
Result<ModelFile> open_model(FileSystem& files, const std::string& path);

}  // namespace varve::gguf

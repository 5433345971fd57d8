#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "engine/formats/convert/safetensors.h"
#include "engine/formats/gguf/tensors.h"

namespace varve::convert {

// A checkpoint's rows for one GGUF tensor, checked against its shape.
class SourceRows {
 public:
  struct Part {
    TensorType type;
    std::span<const std::byte> bytes;
    uint64_t end_row;  // counted over all parts
  };

  SourceRows(arch::Source source, std::vector<Part> parts)
      : source_(std::move(source)), parts_(std::move(parts)) {}

  TensorType stored_type() const { return parts_.front().type; }
  // One row as the GGUF tensor has it.
  void read(uint64_t row, std::span<float> values) const;

 private:
  arch::Source source_;
  std::vector<Part> parts_;
};

// The text model's tensors, by their names without "model." or "model.language_model.".
class Checkpoint {
 public:
  explicit Checkpoint(Safetensors stored);

  bool has(const std::string& name) const { return stored_.tensors.contains(name); }
  Result<SourceRows> take(const arch::TensorLayout& tensor);
  // Completes the table from the checkpoint's integer buffers.
  Status take_ngram_buffers(arch::NgramTable& table);
  // A weight that nothing took would be lost, and the model would be another.
  Status check_all_taken() const;

 private:
  Result<const StoredTensor*> take_stored(const std::string& name);
  Result<std::vector<uint64_t>> take_integers(const std::string& name);
  std::vector<std::string> part_names(const std::string& whole, const std::string& pattern) const;

  Safetensors stored_;
  std::set<std::string> taken_;
};

}  // namespace varve::convert

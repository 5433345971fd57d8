#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "engine/formats/gguf/model_file.h"
#include "engine/model/carver.h"
#include "kernels/ops/experts.h"

namespace varve {

// Hands a model its tensors, checks their shapes, and notes what must be loaded where. It keeps
// the first error and returns empty regions after it, so that the caller checks once.
class Weights {
 public:
  // Where the tensors lie. The regions are empty while a model is only measured.
  struct Storage {
    bool in_place = false;             // the device reads the mapped files
    std::vector<In<std::byte>> files;  // as ModelFile::files
    Out<std::byte> device;
  };
  // To copy, or only to bring into RAM if `to` is empty.
  struct Transfer {
    In<std::byte> from;
    Out<std::byte> to;
  };
  struct Constant {
    std::vector<float> values;
    Out<float> to;
  };

  Weights(const gguf::ModelFile& file, Storage storage);

  bool has(const std::string& name) const { return file_.tensors.contains(name); }
  ops::Matrix matrix(const std::string& name, int32_t columns, int32_t rows);
  // A matrix of which a token reads one row, not all.
  ops::Matrix table(const std::string& name, int32_t columns, int32_t rows);
  // A matrix that the file holds as `groups` groups, each with `part_rows` rows of several parts.
  // It is loaded part by part: all groups' rows of the first, then of the second, and so on.
  ops::Matrix ungrouped(const std::string& name, int32_t columns, int32_t groups,
                        const std::vector<int32_t>& part_rows);
  // `count` matrices that stay in the mapped file, wherever the other weights are.
  ops::MatrixStack in_file(const std::string& name, int32_t columns, int32_t rows, int32_t count);
  // For a matrix whose size no key gives.
  int32_t rows_of(const std::string& name);
  // The tensors whose names begin so are known, and not needed.
  void ignore(std::string_view prefix);
  // A small tensor of any type and shape with this many values, in F32.
  In<float> floats(const std::string& name, uint64_t count);
  // The same on the host. While a model is only measured nothing is read, and they are all 1.
  std::vector<float> read_floats(const std::string& name, uint64_t count);
  // Values that the host worked out, in device memory.
  In<float> constant(std::vector<float> values);

  // Matrices that are asked for from now on serve drafts, and are not read for every token.
  void stop_counting_reads() { counts_reads_ = false; }

  // The first error; or else, that the file has a tensor that the model did not ask for.
  Status check() const;

  const std::vector<Transfer>& transfers() const { return transfers_; }
  const std::vector<Constant>& constants() const { return constants_; }
  uint64_t device_bytes() const { return device_.used_bytes(); }
  uint64_t bytes_read_per_token() const { return bytes_read_per_token_; }

 private:
  const gguf::Tensor* find(const std::string& name);
  const gguf::Tensor* find_shaped(const std::string& name, const std::vector<uint64_t>& shape);
  const gguf::Tensor* find_floats(const std::string& name, uint64_t count);
  In<std::byte> mapped(const gguf::Tensor& tensor) const;
  In<std::byte> place(const std::string& name, const gguf::Tensor& tensor);
  void fail(Error error);

  const gguf::ModelFile& file_;
  Storage storage_;
  Carver device_;
  std::set<std::string> asked_for_;
  std::map<std::string, In<std::byte>> placed_;
  std::vector<Transfer> transfers_;
  std::vector<Constant> constants_;
  uint64_t bytes_read_per_token_ = 0;
  bool counts_reads_ = true;
  Status status_;
};

}  // namespace varve

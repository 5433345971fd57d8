#include "engine/model/weights.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/quant/convert.h"

namespace varve {
namespace {

std::string shape_text(const std::vector<uint64_t>& shape) {
  std::string text;
  for (const uint64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : " x ", size);
  return text;
}

std::vector<uint64_t> without_trailing_ones(std::vector<uint64_t> shape) {
  while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
  return shape;
}

}  // namespace

Weights::Weights(const gguf::ModelFile& file, Storage storage)
    : file_(file), storage_(std::move(storage)), device_(storage_.device) {}

ops::Matrix Weights::matrix(const std::string& name, int32_t columns, int32_t rows) {
  const ops::Matrix found = table(name, columns, rows);
  if (counts_reads_) bytes_read_per_token_ += found.data.count;
  return found;
}

ops::Matrix Weights::table(const std::string& name, int32_t columns, int32_t rows) {
  const gguf::Tensor* tensor =
      find_shaped(name, {static_cast<uint64_t>(columns), static_cast<uint64_t>(rows)});
  if (tensor == nullptr) return {};
  return {tensor->type, rows, columns, place(name, *tensor)};
}

ops::Matrix Weights::ungrouped(const std::string& name, int32_t columns, int32_t groups,
                               const std::vector<int32_t>& part_rows) {
  const int32_t rows = groups * std::reduce(part_rows.begin(), part_rows.end());
  const gguf::Tensor* tensor =
      find_shaped(name, {static_cast<uint64_t>(columns), static_cast<uint64_t>(rows)});
  if (tensor == nullptr) return {};
  const Out<std::byte> to = device_.take<std::byte>(tensor->bytes);
  const uint64_t group_bytes = tensor->bytes / groups;
  uint64_t before = 0;  // the bytes of earlier parts in one group
  for (const int32_t part : part_rows) {
    const uint64_t bytes = tensor->bytes / rows * part;
    for (int32_t group = 0; group < groups; ++group) {
      transfers_.push_back({mapped(*tensor).slice(group * group_bytes + before, bytes),
                            to.slice(groups * before + group * bytes, bytes)});
    }
    before += bytes;
  }
  if (counts_reads_) bytes_read_per_token_ += tensor->bytes;
  return {tensor->type, rows, columns, to};
}

ops::MatrixStack Weights::in_file(const std::string& name, int32_t columns, int32_t rows,
                                  int32_t count) {
  const gguf::Tensor* tensor = find_shaped(
      name,
      {static_cast<uint64_t>(columns), static_cast<uint64_t>(rows), static_cast<uint64_t>(count)});
  if (tensor == nullptr) return {};
  const uint64_t bytes = tensor->bytes / count;
  return {tensor->type, rows, columns, bytes, bytes, mapped(*tensor)};
}

int32_t Weights::rows_of(const std::string& name) {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr || tensor->shape.size() < 2) return 1;
  return static_cast<int32_t>(std::min<uint64_t>(tensor->shape[1], INT32_MAX));
}

void Weights::ignore(std::string_view prefix) {
  for (const auto& [name, tensor] : file_.tensors) {
    if (name.starts_with(prefix)) asked_for_.insert(name);
  }
}

In<float> Weights::floats(const std::string& name, uint64_t count) {
  const gguf::Tensor* tensor = find_floats(name, count);
  if (tensor == nullptr) return {};
  return tensor->type == TensorType::f32 ? place(name, *tensor).as<float>()
                                         : constant(read_floats(name, count));
}

std::vector<float> Weights::read_floats(const std::string& name, uint64_t count) {
  std::vector<float> values(count, 1);
  const gguf::Tensor* tensor = find_floats(name, count);
  if (tensor == nullptr || storage_.files.empty()) return values;
  std::vector<std::byte> bytes(tensor->bytes);
  const Status read = file_.files[tensor->file]->read_at(tensor->offset, bytes);
  if (!read.ok()) fail(read.error());
  quant::dequantize(tensor->type, bytes, values);
  return values;
}

In<float> Weights::constant(std::vector<float> values) {
  const Out<float> to = device_.take<float>(values.size());
  constants_.push_back({std::move(values), to});
  return to;
}

Status Weights::check() const {
  VARVE_TRY(status_);
  for (const auto& [name, tensor] : file_.tensors) {
    if (!asked_for_.contains(name)) {
      return make_error(ErrorCode::unsupported,
                        "unsupported model: its architecture has no use for tensor {}", name);
    }
  }
  return {};
}

const gguf::Tensor* Weights::find(const std::string& name) {
  const auto found = file_.tensors.find(name);
  if (found == file_.tensors.end()) {
    fail(make_error(ErrorCode::invalid_input, "tensor {} is missing", name));
    return nullptr;
  }
  asked_for_.insert(name);
  return &found->second;
}

const gguf::Tensor* Weights::find_shaped(const std::string& name,
                                         const std::vector<uint64_t>& shape) {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr) return nullptr;
  if (without_trailing_ones(tensor->shape) == without_trailing_ones(shape)) return tensor;
  fail(make_error(ErrorCode::invalid_input, "tensor {} is {}; the metadata calls for {}", name,
                  shape_text(tensor->shape), shape_text(shape)));
  return nullptr;
}

const gguf::Tensor* Weights::find_floats(const std::string& name, uint64_t count) {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr) return nullptr;
  const std::vector<uint64_t>& shape = tensor->shape;
  if (std::reduce(shape.begin(), shape.end(), uint64_t{1}, std::multiplies()) == count) {
    return tensor;
  }
  fail(make_error(ErrorCode::invalid_input, "tensor {} is {}; it must have {} values", name,
                  shape_text(shape), count));
  return nullptr;
}

In<std::byte> Weights::mapped(const gguf::Tensor& tensor) const {
  if (storage_.files.empty()) return {nullptr, tensor.bytes};
  return storage_.files[tensor.file].slice(tensor.offset, tensor.bytes);
}

In<std::byte> Weights::place(const std::string& name, const gguf::Tensor& tensor) {
  if (const auto known = placed_.find(name); known != placed_.end()) return known->second;
  Transfer transfer{mapped(tensor)};
  if (!storage_.in_place) transfer.to = device_.take<std::byte>(tensor.bytes);
  transfers_.push_back(transfer);
  return placed_[name] = storage_.in_place ? transfer.from : In<std::byte>(transfer.to);
}

void Weights::fail(Error error) {
  if (status_.ok()) status_ = std::move(error);
}

}  // namespace varve

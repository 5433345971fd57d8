#include "engine/model/weights.h"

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
  bytes_read_per_token_ += found.data.count;
  return found;
}

ops::Matrix Weights::table(const std::string& name, int32_t columns, int32_t rows) {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr) return {};
  const std::vector<uint64_t> expected{static_cast<uint64_t>(columns), static_cast<uint64_t>(rows)};
  if (without_trailing_ones(tensor->shape) != without_trailing_ones(expected)) {
    fail(make_error(ErrorCode::invalid_input, "tensor {} is {}; the metadata calls for {}", name,
                    shape_text(tensor->shape), shape_text(expected)));
    return {};
  }
  return {tensor->type, rows, columns, place(name, *tensor)};
}

In<float> Weights::floats(const std::string& name, uint64_t count) {
  const gguf::Tensor* tensor = find_floats(name, count);
  return tensor == nullptr ? In<float>() : place(name, *tensor).as<float>();
}

std::vector<float> Weights::read_floats(const std::string& name, uint64_t count) {
  std::vector<float> values(count);
  if (const gguf::Tensor* tensor = find_floats(name, count)) {
    const Status read = file_.files[tensor->file]->read_at(
        tensor->offset, std::as_writable_bytes(std::span(values)));
    if (!read.ok()) fail(read.error());
  }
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

const gguf::Tensor* Weights::find_floats(const std::string& name, uint64_t count) {
  const gguf::Tensor* tensor = find(name);
  if (tensor == nullptr) return nullptr;
  if (tensor->type == TensorType::f32 && tensor->bytes == count * sizeof(float)) return tensor;
  fail(make_error(ErrorCode::invalid_input, "tensor {} is {} of {}; it must be {} of F32", name,
                  shape_text(tensor->shape), info_of(tensor->type).name, count));
  return nullptr;
}

In<std::byte> Weights::place(const std::string& name, const gguf::Tensor& tensor) {
  if (const auto known = placed_.find(name); known != placed_.end()) return known->second;
  Transfer transfer{{nullptr, tensor.bytes}};
  if (!storage_.files.empty()) {
    transfer.from = storage_.files[tensor.file].slice(tensor.offset, tensor.bytes);
  }
  if (!storage_.in_place) transfer.to = device_.take<std::byte>(tensor.bytes);
  transfers_.push_back(transfer);
  return placed_[name] = storage_.in_place ? transfer.from : In<std::byte>(transfer.to);
}

void Weights::fail(Error error) {
  if (status_.ok()) status_ = std::move(error);
}

}  // namespace varve

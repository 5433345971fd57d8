#include "engine/formats/convert/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "kernels/quant/convert.h"

namespace varve::convert {
namespace {

std::string text_model_name(std::string_view name) {
  for (const std::string_view prefix : {"model.", "language_model.", "model."}) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

// The vision tower, the MTP layer, a tied head's second copy, and what follows from the config.
bool may_be_left(std::string_view name) {
  return name.starts_with("visual.") || name.starts_with("mtp.") || name == "lm_head.weight" ||
         name.ends_with(".inv_freq") || name.ends_with(".ngram_heads_offsets");
}

Result<SourceRows::Part> make_part(const StoredTensor& stored, uint64_t row_size,
                                   uint64_t first_row) {
  const std::optional<TensorType> type = tensor_type_from_name(stored.dtype);
  if (!type || is_quantized(*type)) {
    return make_error(ErrorCode::unsupported,
                      "its type is {}; only F32, F16 and BF16 are supported", stored.dtype);
  }
  if (stored.shape.empty() || stored.shape.back() != row_size || row_size == 0) {
    return make_error(ErrorCode::invalid_input, "config.json calls for rows of {} values, not {}",
                      row_size, stored.shape.empty() ? 1 : stored.shape.back());
  }
  const double values =
      std::accumulate(stored.shape.begin(), stored.shape.end(), 1.0, std::multiplies());
  if (values * info_of(*type).block_bytes != stored.bytes.size()) {
    return make_error(ErrorCode::invalid_input, "its {} bytes do not fit its shape",
                      stored.bytes.size());
  }
  return SourceRows::Part{*type, stored.bytes,
                          first_row + stored.bytes.size() / row_bytes(*type, row_size)};
}

}  // namespace

void SourceRows::read(uint64_t row, std::span<float> values) const {
  if (source_.row) row = source_.row(row);
  const auto part = std::ranges::upper_bound(parts_, row, {}, &Part::end_row);
  const uint64_t stride = row_bytes(part->type, values.size());
  quant::dequantize(part->type, part->bytes.last((part->end_row - row) * stride).first(stride),
                    values);

  if (source_.column) {
    const std::vector stored(values.begin(), values.end());
    for (size_t column = 0; column < values.size(); ++column) {
      values[column] = stored[source_.column(column)];
    }
  }
  if (source_.change == arch::ValueChange::none) return;
  for (float& value : values) {
    value = source_.change == arch::ValueChange::add_one ? value + 1 : -std::exp(value);
  }
}

Checkpoint::Checkpoint(Safetensors stored) : stored_{.mappings = std::move(stored.mappings)} {
  for (auto& [name, tensor] : stored.tensors) {
    stored_.tensors.emplace(text_model_name(name), std::move(tensor));
  }
}

Result<SourceRows> Checkpoint::take(const arch::TensorLayout& tensor) {
  arch::Source source = tensor.source;
  const std::vector<std::string> names = part_names(source.name, source.parts);
  if (names.front() != source.name) source = {.name = source.name};

  std::vector<SourceRows::Part> parts;
  for (const std::string& name : names) {
    VARVE_ASSIGN(const StoredTensor* stored, take_stored(name));
    const auto part = make_part(*stored, tensor.shape[0], parts.empty() ? 0 : parts.back().end_row);
    if (!part.ok()) return part.error().within(fmt::format("tensor '{}'", name));
    parts.push_back(*part);
  }
  if (parts.back().end_row != tensor.rows() + source.extra_rows) {
    return make_error(ErrorCode::invalid_input,
                      "tensor '{}': config.json calls for {} rows, not {}", source.name,
                      tensor.rows() + source.extra_rows, parts.back().end_row);
  }
  return SourceRows(std::move(source), std::move(parts));
}

Status Checkpoint::take_ngram_buffers(arch::NgramTable& table) {
  const std::string prefix = fmt::format("layers.{}.ple.ple_embedding.", table.layer);
  VARVE_ASSIGN(table.multipliers, take_integers(prefix + "layer_multipliers"));
  VARVE_ASSIGN(table.head_rows, take_integers(prefix + "ngram_heads_vocab_sizes"));
  if (table.multipliers.size() < 2) {
    return Error{ErrorCode::invalid_input, "the n-gram table has fewer than two multipliers"};
  }
  for (const std::string& name :
       part_names(prefix + "ngram_embedding.weight", prefix + "ngram_embedding.shard_#.weight")) {
    VARVE_ASSIGN(const StoredTensor* part, take_stored(name));
    if (!part->shape.empty()) table.rows += part->shape.front();
  }
  return {};
}

Status Checkpoint::check_all_taken() const {
  for (const auto& [name, tensor] : stored_.tensors) {
    if (taken_.contains(name) || may_be_left(name)) continue;
    return make_error(ErrorCode::unsupported, "the architecture has no place for tensor '{}'",
                      name);
  }
  return {};
}

Result<const StoredTensor*> Checkpoint::take_stored(const std::string& name) {
  const auto found = stored_.tensors.find(name);
  if (found == stored_.tensors.end()) {
    return make_error(ErrorCode::invalid_input, "no safetensors file holds tensor '{}'", name);
  }
  taken_.insert(name);
  return &found->second;
}

Result<std::vector<uint64_t>> Checkpoint::take_integers(const std::string& name) {
  VARVE_ASSIGN(const StoredTensor* stored, take_stored(name));
  std::vector<uint64_t> integers(stored->bytes.size() / sizeof(uint64_t));
  if (stored->dtype != "I64" || integers.empty()) {
    return make_error(ErrorCode::invalid_input, "tensor '{}' does not hold 64-bit integers", name);
  }
  std::memcpy(integers.data(), stored->bytes.data(), integers.size() * sizeof(uint64_t));
  return integers;
}

std::vector<std::string> Checkpoint::part_names(const std::string& whole,
                                                const std::string& pattern) const {
  std::vector<std::string> names;
  while (!pattern.empty() && !has(whole)) {
    std::string name = pattern;
    name.replace(name.find('#'), 1, std::to_string(names.size()));
    if (!has(name)) break;
    names.push_back(std::move(name));
  }
  if (names.empty()) names.push_back(whole);
  return names;
}

}  // namespace varve::convert

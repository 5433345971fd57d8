#include "engine/formats/convert/safetensors.h"

#include <algorithm>
#include <cstring>

#include "engine/protocol/field.h"

namespace varve::convert {
namespace {

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit

Result<StoredTensor> read_entry(const Field& entry, std::span<const std::byte> data) {
  const std::string dtype = entry["dtype"].required().text();
  const std::vector<int64_t> shape = entry["shape"].required().integers(0, INT64_MAX);
  const std::vector<int64_t> range = entry["data_offsets"].integers(0, INT64_MAX);
  if (!entry.problem().ok() || range.size() != 2 || range[0] > range[1]) {
    return Error{ErrorCode::invalid_input, "its entry in the header is damaged"};
  }
  const uint64_t begin = range[0];
  const uint64_t end = range[1];
  if (end > data.size()) {
    return make_error(ErrorCode::invalid_input,
                      "the file is truncated: {} of its bytes are missing", end - data.size());
  }
  return StoredTensor{dtype, {shape.begin(), shape.end()}, data.subspan(begin, end - begin)};
}

Status add_file(File& file, Safetensors& into) {
  VARVE_ASSIGN(const uint64_t size, file.size());
  uint64_t header_bytes = 0;
  if (size > sizeof header_bytes) {
    VARVE_TRY(file.read_at(0, std::as_writable_bytes(std::span(&header_bytes, 1))));
  }
  if (std::memcmp(&header_bytes, "version ", sizeof header_bytes) == 0) {
    return Error{ErrorCode::invalid_input, "it is a Git LFS pointer, not the weights themselves"};
  }
  if (header_bytes == 0 || header_bytes > std::min(kMaxHeaderBytes, size - sizeof header_bytes)) {
    return Error{ErrorCode::invalid_input, "it is truncated, or not a safetensors file"};
  }
  VARVE_ASSIGN(into.mappings.emplace_back(), file.map());
  const auto bytes = into.mappings.back()->bytes().first(size).subspan(sizeof header_bytes);
  JsonDocument header({reinterpret_cast<const char*>(bytes.data()), header_bytes}, kJsonInFiles);
  for (const auto& [name, entry] : header.root().members()) {
    if (name == "__metadata__") continue;
    Result<StoredTensor> tensor = read_entry(entry, bytes.subspan(header_bytes));
    if (!tensor.ok()) return tensor.error().within(fmt::format("tensor '{}'", name));
    if (!into.tensors.emplace(name, *std::move(tensor)).second) {
      return make_error(ErrorCode::invalid_input, "tensor '{}' is in another file too", name);
    }
  }
  return header.problem();
}

}  // namespace

bool is_weights_file(std::string_view name) {
  return name.starts_with("model") && name.ends_with(".safetensors") &&
         name.find('/') == std::string_view::npos;
}

Result<Safetensors> open_safetensors(FileSystem& files, const std::string& folder) {
  Safetensors opened;
  VARVE_ASSIGN(const auto listing, files.list(folder));
  for (const FileInfo& info : listing) {
    if (!is_weights_file(info.name)) continue;
    VARVE_ASSIGN(const auto file, files.open(folder + "/" + info.name, OpenMode::read));
    const Status added = add_file(*file, opened);
    if (!added.ok()) return added.error().within(file->path());
  }
  if (opened.tensors.empty()) {
    return make_error(ErrorCode::not_found, "{} holds no model*.safetensors file", folder);
  }
  return opened;
}

}  // namespace varve::convert

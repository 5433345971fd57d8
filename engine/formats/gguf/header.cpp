#include "engine/formats/gguf/header.h"

#include <algorithm>
#include <cstring>

#include "engine/formats/gguf/cursor.h"
#include "engine/formats/gguf/format.h"
#include "kernels/quant/other_types.h"

namespace varve::gguf {
namespace {

constexpr uint64_t kMaxKeys = 1 << 16;
constexpr uint64_t kMaxTensors = 1 << 16;
constexpr uint64_t kMaxArrayItems = 1 << 22;
constexpr uint64_t kMaxNameBytes = 256;
constexpr uint32_t kMaxDimensions = 4;
constexpr uint64_t kMaxOffset = uint64_t{1} << 48;
constexpr int64_t kMaxAlignment = 1 << 24;
constexpr uint64_t kSmallestEntryBytes = 13;

struct Foreign {
  std::string_view start;
  std::string_view description;
};

constexpr auto kForeignFiles = std::to_array<Foreign>({
    {"version https://git-lfs", "it is a Git LFS pointer; 'varve pull' downloads the model itself"},
    {"<", "it is a web page (HTML or XML); 'varve pull' downloads the model itself"},
    {"PK\x03\x04", "it is a ZIP archive or a PyTorch checkpoint"},
    {"\x1f\x8b", "it is compressed with gzip"},
    {"lmgg", "it has the older GGML format"},
    {"fmgg", "it has the older GGMF format"},
    {"tjgg", "it has the older GGJT format"},
    {"{", "it is JSON text"},
});

std::string_view describe_foreign(std::string_view start) {
  if (start.empty()) return "it is empty";
  // The header's length, in 8 bytes of which the last 4 are zero, and then the JSON header.
  if (start.size() > 8 && start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return "it is a safetensors file; 'varve pull FOLDER' converts the folder that holds it";
  }
  start.remove_prefix(std::min(start.size(), start.find_first_not_of(" \t\r\n\xEF\xBB\xBF")));
  for (const Foreign& foreign : kForeignFiles) {
    if (start.starts_with(foreign.start)) return foreign.description;
  }
  return "it does not start with the letters GGUF";
}

// Succeeds if a file that starts with these bytes is GGUF that we read; otherwise says what it is.
Status check_signature(std::string_view start) {
  if (!start.starts_with(kMagic)) {
    return make_error(ErrorCode::invalid_input, "not a GGUF file: {}", describe_foreign(start));
  }
  uint32_t version = 0;
  if (start.size() < kMagic.size() + sizeof version) {
    return make_error(ErrorCode::invalid_input, "the file is truncated: it has only {} bytes",
                      start.size());
  }
  std::memcpy(&version, start.data() + kMagic.size(), sizeof version);
  // Version 3 only added big-endian files.
  if (version == kVersion || version == 2) return {};
  if (version != 0 && (version & 0xFFFF) == 0) {
    return Error{ErrorCode::unsupported, "it is big-endian GGUF; only little-endian is supported"};
  }
  return make_error(ErrorCode::unsupported, "it has GGUF version {}; only 2 and 3 are supported",
                    version);
}

template <class T>
T read_item(Cursor& cursor) {
  if constexpr (std::is_same_v<T, std::string>) {
    return cursor.text();
  } else if constexpr (std::is_same_v<T, bool>) {
    return cursor.scalar<uint8_t>() != 0;
  } else {
    return cursor.scalar<T>();
  }
}

template <class T>
std::vector<T> read_array(Cursor& cursor) {
  const uint64_t item_bytes = std::is_same_v<T, std::string> ? sizeof(uint64_t) : sizeof(T);
  std::vector<T> items(cursor.count("array items", item_bytes, kMaxArrayItems));
  for (auto&& item : items) item = read_item<T>(cursor);
  return items;
}

template <size_t Index = 0>
Value read_value_of_type(Cursor& cursor, uint32_t id, bool is_array) {
  if constexpr (Index == kScalarIds.size()) {
    cursor.fail(id == kArrayId
                    ? Error{ErrorCode::unsupported, "arrays of arrays are not supported"}
                    : make_error(ErrorCode::invalid_input, "its value type {} is unknown", id));
    return {};
  } else {
    using T = std::variant_alternative_t<Index, Value>;
    if (id != kScalarIds[Index]) return read_value_of_type<Index + 1>(cursor, id, is_array);
    return is_array ? Value(read_array<T>(cursor)) : Value(read_item<T>(cursor));
  }
}

Value read_value(Cursor& cursor) {
  const auto id = cursor.scalar<uint32_t>();
  const bool is_array = id == kArrayId;
  return read_value_of_type(cursor, is_array ? cursor.scalar<uint32_t>() : id, is_array);
}

// Names go into messages, so they must be short and printable.
Result<std::string> read_name(Cursor& cursor) {
  const uint64_t position = cursor.position();
  std::string name = cursor.text();
  VARVE_TRY(cursor.status());
  const auto is_control = [](unsigned char letter) { return letter < ' ' || letter == 0x7F; };
  if (name.empty() || name.size() > kMaxNameBytes || std::ranges::any_of(name, is_control)) {
    return make_error(ErrorCode::invalid_input,
                      "the header is damaged: there is no name at byte {}", position);
  }
  return name;
}

Result<Metadata> read_metadata(Cursor& cursor, uint64_t keys) {
  Metadata metadata;
  for (uint64_t index = 0; index < keys; ++index) {
    VARVE_ASSIGN(std::string key, read_name(cursor));
    Value value = read_value(cursor);
    if (metadata.has(key)) cursor.fail({ErrorCode::invalid_input, "it appears twice"});
    if (!cursor.status().ok()) {
      return cursor.status().error().within(fmt::format("metadata key '{}'", key));
    }
    metadata.set(std::move(key), std::move(value));
  }
  return metadata;
}

Result<TensorType> tensor_type(uint32_t id) {
  if (const auto type = tensor_type_from_id(id)) return *type;
  if (const auto name = other_tensor_type_name(id)) {
    return make_error(ErrorCode::unsupported, "its type {} is not supported", *name);
  }
  return make_error(ErrorCode::unsupported, "its type {} is unknown", id);
}

// The offset is still relative to the file's data section.
Result<Tensor> read_tensor(Cursor& cursor) {
  const auto dimensions = cursor.scalar<uint32_t>();
  if (dimensions > kMaxDimensions) {
    return make_error(ErrorCode::invalid_input, "it has {} dimensions, and the limit is {}",
                      dimensions, kMaxDimensions);
  }
  Tensor tensor;
  tensor.shape.resize(std::max(dimensions, 1U), 1);
  cursor.read(std::as_writable_bytes(std::span(tensor.shape).first(dimensions)));
  const auto type_id = cursor.scalar<uint32_t>();
  tensor.offset = cursor.scalar<uint64_t>();
  VARVE_TRY(cursor.status());
  VARVE_ASSIGN(tensor.type, tensor_type(type_id));
  VARVE_ASSIGN(tensor.bytes, tensor_bytes(tensor.type, tensor.shape));
  return tensor;
}

Result<uint64_t> read_alignment(const Metadata& metadata) {
  VARVE_ASSIGN(const int64_t alignment, metadata.integer("general.alignment", kDefaultAlignment));
  if (alignment < 8 || alignment > kMaxAlignment || !std::has_single_bit<uint64_t>(alignment)) {
    return make_error(ErrorCode::invalid_input,
                      "general.alignment is {}, not a power of two from 8 to {}", alignment,
                      kMaxAlignment);
  }
  return alignment;
}

// Makes the offsets absolute.
Status place_tensors(Header& header, uint64_t header_bytes, uint64_t file_bytes) {
  VARVE_ASSIGN(const uint64_t alignment, read_alignment(header.metadata));
  const uint64_t data_start = align_up(header_bytes, alignment);
  std::ranges::sort(header.tensors, {}, [](const auto& named) { return named.second.offset; });

  for (size_t index = 0; index < header.tensors.size(); ++index) {
    auto& [name, tensor] = header.tensors[index];
    if (tensor.offset % alignment != 0 || tensor.offset > kMaxOffset) {
      return make_error(ErrorCode::invalid_input,
                        "tensor '{}': its offset {} is too large or not a multiple of {}", name,
                        tensor.offset, alignment);
    }
    if (index + 1 < header.tensors.size()) {
      const auto& [next_name, next] = header.tensors[index + 1];
      if (tensor.bytes > next.offset - tensor.offset) {
        return make_error(ErrorCode::invalid_input,
                          "tensor '{}': as {} it needs {} bytes, but tensor '{}' starts after {}",
                          name, info_of(tensor.type).name, tensor.bytes, next_name,
                          next.offset - tensor.offset);
      }
    }
    tensor.offset += data_start;
    if (tensor.offset + tensor.bytes > file_bytes) {
      return make_error(ErrorCode::invalid_input,
                        "the file is truncated: it has {} bytes, but tensor '{}' ends at byte {}",
                        file_bytes, name, tensor.offset + tensor.bytes);
    }
  }
  return {};
}

}  // namespace

Result<Header> read_header(File& file) {
  VARVE_ASSIGN(const uint64_t file_bytes, file.size());
  std::string start(std::min<uint64_t>(file_bytes, 64), '\0');
  VARVE_TRY(file.read_at(0, std::as_writable_bytes(std::span(start))));
  VARVE_TRY(check_signature(start));

  Cursor cursor(file, file_bytes);
  cursor.scalar<uint64_t>();  // the signature
  const uint64_t tensors = cursor.count("tensors", kSmallestEntryBytes, kMaxTensors);
  const uint64_t keys = cursor.count("metadata keys", kSmallestEntryBytes, kMaxKeys);
  VARVE_TRY(cursor.status());

  Header header;
  VARVE_ASSIGN(header.metadata, read_metadata(cursor, keys));
  for (uint64_t index = 0; index < tensors; ++index) {
    VARVE_ASSIGN(std::string name, read_name(cursor));
    Result<Tensor> tensor = read_tensor(cursor);
    if (!tensor.ok()) return tensor.error().within(fmt::format("tensor '{}'", name));
    header.tensors.emplace_back(std::move(name), *std::move(tensor));
  }
  VARVE_TRY(place_tensors(header, cursor.position(), file_bytes));
  return header;
}

}  // namespace varve::gguf

#include "engine/formats/gguf/model_file.h"

#include "engine/formats/gguf/header.h"
#include "engine/formats/gguf/shard_names.h"

namespace varve::gguf {
namespace {

constexpr uint64_t kMaxWeights = uint64_t{1} << 46;

struct Shard {
  std::unique_ptr<File> file;
  Header header;
  int64_t number = 1;  // from 1
  int64_t count = 1;
};

Result<Shard> read_shard(std::unique_ptr<File> file) {
  Shard shard;
  VARVE_ASSIGN(shard.header, read_header(*file));
  VARVE_ASSIGN(const int64_t index, shard.header.metadata.integer("split.no", 0));
  VARVE_ASSIGN(const int64_t count, shard.header.metadata.integer("split.count", 1));
  shard.count = std::max<int64_t>(count, 1);  // 0 in a file that was merged from shards
  if (index < 0 || index >= shard.count) {
    return make_error(ErrorCode::invalid_input, "split.no is {}, but split.count is {}", index,
                      count);
  }
  shard.number = index + 1;
  shard.file = std::move(file);
  return shard;
}

Result<Shard> open_shard(FileSystem& files, const std::string& path) {
  VARVE_ASSIGN(const FileInfo info, files.info(path));
  if (info.is_directory) {
    return make_error(ErrorCode::invalid_input, "{}: it is a folder, not a GGUF file", path);
  }
  VARVE_ASSIGN(auto file, files.open(path, OpenMode::read));
  Result<Shard> shard = read_shard(std::move(file));
  if (!shard.ok()) return shard.error().within(path);
  return shard;
}

Result<Shard> open_sibling(FileSystem& files, const ShardName& name, int number) {
  const std::string path = name.path_of(number);
  Result<Shard> shard = open_shard(files, path);
  if (shard.is(ErrorCode::not_found)) {
    return make_error(ErrorCode::not_found, "{}: part {} of {} of the model is missing", path,
                      number, name.count);
  }
  if (shard.ok() && (shard->number != number || shard->count != name.count)) {
    return make_error(ErrorCode::invalid_input, "{}: its header says that it is part {} of {}",
                      path, shard->number, shard->count);
  }
  return shard;
}

Status append(ModelFile& model, Shard& shard) {
  if (model.files.empty()) model.metadata = std::move(shard.header.metadata);
  for (auto& [name, tensor] : shard.header.tensors) {
    tensor.file = model.files.size();
    if (!model.tensors.emplace(name, std::move(tensor)).second) {
      return make_error(ErrorCode::invalid_input, "{}: tensor '{}' appears twice",
                        shard.file->path(), name);
    }
  }
  model.files.push_back(std::move(shard.file));
  return {};
}

Result<ModelFile> open_split_model(FileSystem& files, const std::string& path, Shard named) {
  const std::optional<ShardName> name = ShardName::parse(path);
  if (!name || name->number != named.number || name->count != named.count) {
    return make_error(ErrorCode::invalid_input,
                      "{}: it is part {} of {} of a split model, so its name must end in "
                      "-{:05}-of-{:05}.gguf",
                      path, named.number, named.count, named.number, named.count);
  }
  ModelFile model;
  for (int number = 1; number <= name->count; ++number) {
    if (number == name->number) {
      VARVE_TRY(append(model, named));
    } else {
      VARVE_ASSIGN(Shard sibling, open_sibling(files, *name, number));
      VARVE_TRY(append(model, sibling));
    }
  }
  const int64_t found = std::ssize(model.tensors);
  VARVE_ASSIGN(const int64_t declared, model.metadata.integer("split.tensors.count", found));
  if (declared != found) {
    return make_error(ErrorCode::invalid_input,
                      "{}: it declares {} tensors, but the model's {} files hold {}",
                      name->path_of(1), declared, name->count, found);
  }
  return model;
}

}  // namespace

Result<uint64_t> tensor_bytes(TensorType type, std::span<const uint64_t> shape) {
  const TensorTypeInfo& info = info_of(type);
  uint64_t weights = 1;
  for (const uint64_t size : shape) {
    if (size == 0) return Error{ErrorCode::invalid_input, "one of its dimensions is 0"};
    if (size > kMaxWeights / weights) {
      return Error{ErrorCode::invalid_input, "its dimensions are too large"};
    }
    weights *= size;
  }
  if (shape[0] % info.block_weights != 0) {
    return make_error(ErrorCode::invalid_input,
                      "its rows of {} weights are not whole {} blocks of {}", shape[0], info.name,
                      info.block_weights);
  }
  return row_bytes(type, weights);
}

Result<ModelFile> open_model(FileSystem& files, const std::string& path) {
  VARVE_ASSIGN(Shard shard, open_shard(files, path));
  if (shard.count > 1) return open_split_model(files, path, std::move(shard));
  ModelFile model;
  VARVE_TRY(append(model, shard));
  return model;
}

uint64_t resident_bytes(const ModelFile& model) {
  uint64_t bytes = 0;
  for (const auto& [name, tensor] : model.tensors) {
    if (name != kNgramTableTensor) bytes += tensor.bytes;
  }
  return bytes;
}

}  // namespace varve::gguf

#include "engine/cache/block_files.h"
#include "engine/protocol/reasons.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

namespace varve::cache {
namespace {

constexpr uint64_t kMostFiles = 1 << 17;
constexpr std::string_view kTemporaryName = "incomplete";

struct FileHeader {
  std::array<char, 8> magic{'v', 'a', 'r', 'v', 'e', '-', 'k', 'v'};
  uint64_t version = kBlockFormatVersion;
  Hash weights;
  Hash checksum;

  bool operator==(const FileHeader&) const = default;
};

std::string name_of(const BlockKey& key) {
  return fmt::format("{:08x}-{:016x}{:016x}-{:04x}.kv", key.mark.position, key.mark.hash_high,
                     key.mark.hash_low, key.part);
}

std::optional<BlockKey> key_named(std::string_view name) {
  BlockKey key;
  if (name.size() != name_of(key).size()) return std::nullopt;
  const auto parse = [&](size_t first, size_t digits, auto& number) {
    std::from_chars(&name[first], &name[first + digits], number, 16);
  };
  parse(0, 8, key.mark.position);
  parse(9, 16, key.mark.hash_high);
  parse(25, 16, key.mark.hash_low);
  parse(42, 4, key.part);
  if (key.mark.position < 1 || key.part < 0 || name_of(key) != name) return std::nullopt;
  return key;
}

// Returns the bytes that remain.
Result<uint64_t> prune_other_models(FileSystem& files, const std::string& root,
                                    const std::string& own_name, uint64_t limit_bytes) {
  VARVE_ASSIGN(const std::vector<FileInfo> folders, files.list(root));
  std::vector<FileInfo> blocks;
  for (const FileInfo& folder : folders) {
    if (!folder.is_directory || folder.name == own_name) continue;
    // The server may be removing what has expired.
    Result<std::vector<FileInfo>> listed = files.list(root + "/" + folder.name);
    if (listed.is(ErrorCode::not_found)) continue;
    VARVE_TRY(listed);
    for (FileInfo& file : *listed) {
      if (!key_named(file.name)) continue;
      file.name = fmt::format("{}/{}/{}", root, folder.name, file.name);
      blocks.push_back(std::move(file));
    }
  }
  std::ranges::stable_sort(blocks, std::greater(), &FileInfo::modified_unix_ms);
  uint64_t kept_bytes = 0;
  for (const FileInfo& file : blocks) {
    if (kept_bytes + file.size <= limit_bytes) {
      kept_bytes += file.size;
    } else if (const Status removed = files.remove(file.name); !removed.is(ErrorCode::not_found)) {
      VARVE_TRY(removed);
    }
  }
  return kept_bytes;
}

}  // namespace

Result<BlockFiles> BlockFiles::open(FileSystem& files, const std::string& root, Hash identity,
                                    uint64_t block_bytes, uint64_t budget_bytes) {
  const std::string name = fmt::format("{:016x}{:016x}", identity.high, identity.low);
  BlockFiles opened(files, root, name);
  VARVE_TRY(opened.take_folder());
  VARVE_ASSIGN(const uint64_t others, prune_other_models(files, root, name, budget_bytes / 4));
  VARVE_ASSIGN(opened.found_, opened.list());
  VARVE_ASSIGN(const uint64_t free_bytes, files.free_bytes(root));
  const uint64_t file_bytes = sizeof(FileHeader) + block_bytes;
  const uint64_t half_the_room = (opened.found_.size() + free_bytes / file_bytes) / 2;
  opened.capacity_ = static_cast<int32_t>(
      std::min({(budget_bytes - others) / file_bytes, half_the_room, kMostFiles}));
  return opened;
}

Result<std::vector<BlockKey>> BlockFiles::list() const {
  std::vector<BlockKey> keys;
  const Result<std::vector<FileInfo>> listed = files_->list(folder_);
  if (listed.is(ErrorCode::not_found)) return keys;
  VARVE_TRY(listed);
  for (const FileInfo& file : *listed) {
    if (const std::optional<BlockKey> key = key_named(file.name)) keys.push_back(*key);
  }
  return keys;
}

Status BlockFiles::take_folder() {
  lock_.reset();
  VARVE_TRY(files_->make_directories(root_));
  VARVE_ASSIGN(lock_, files_->open(root_ + "/lock", OpenMode::write));
  VARVE_TRY(lock_->lock());
  return files_->make_directories(folder_);
}

// Nothing is synced: a file that a power cut tore fails its checksum, and is a miss.
Status BlockFiles::write(const BlockKey& key, Hash weights,
                         std::span<const std::byte> block) const {
  const std::string temporary = fmt::format("{}/{}", folder_, kTemporaryName);
  const FileHeader header{.weights = weights,
                          .checksum = with_weights(checksum_of(key, block), weights)};
  const Status written = [&]() -> Status {
    VARVE_ASSIGN(const auto file, files_->open(temporary, OpenMode::replace));
    VARVE_TRY(file->write_at(0, std::as_bytes(std::span(&header, 1))));
    VARVE_TRY(file->write_at(sizeof header, block));
    return files_->rename(temporary, path_of(key));
  }();
  if (!written.ok()) (void)files_->remove(temporary);
  return written;
}

Status BlockFiles::read(const BlockKey& key, Hash weights, std::span<std::byte> block) const {
  VARVE_ASSIGN(const auto file, files_->open(path_of(key), OpenMode::read));
  FileHeader header;
  VARVE_TRY(file->read_at(0, std::as_writable_bytes(std::span(&header, 1))));
  VARVE_TRY(file->read_at(sizeof header, block));
  const Hash of_key = checksum_of(key, block);
  if (header !=
      FileHeader{.weights = header.weights, .checksum = with_weights(of_key, header.weights)}) {
    return make_error(ErrorCode::io, "{} is damaged, or not of format {}", file->path(),
                      kBlockFormatVersion)
        .because(reason::kBlockDamaged);
  }
  if (header.weights == weights) return {};
  return make_error(ErrorCode::unsupported, "the files in {} are of other weights, and are removed",
                    folder_);
}

Status BlockFiles::remove(const BlockKey& key) const { return files_->remove(path_of(key)); }

std::string BlockFiles::path_of(const BlockKey& key) const { return folder_ + "/" + name_of(key); }

}  // namespace varve::cache

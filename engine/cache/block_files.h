#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/hash.h"
#include "engine/cache/keys.h"
#include "engine/seam/files.h"

namespace varve::cache {

inline constexpr uint64_t kBlockFormatVersion = 2;

// The cache's disk tier: a file for each block, in a folder for each model identity.
// docs/formats.md gives the format.
class BlockFiles {
 public:
  // Locks `root`. Other models' files keep a quarter of the budget at most, the newest of them.
  static Result<BlockFiles> open(FileSystem& files, const std::string& root, Hash identity,
                                 uint64_t block_bytes, uint64_t budget_bytes);

  int32_t capacity() const { return capacity_; }
  // What the folder held when it was opened.
  const std::vector<BlockKey>& found() const { return found_; }

  // What it holds now.
  Result<std::vector<BlockKey>> list() const;
  // Makes the folder and takes the lock, also after they have been deleted.
  Status take_folder();

  // `weights` is the digest of those that computed the block.
  Status write(const BlockKey& key, Hash weights, std::span<const std::byte> block) const;
  // Fails if the file is not exactly what was written for this key; with `unsupported` if it is a
  // block of other weights.
  Status read(const BlockKey& key, Hash weights, std::span<std::byte> block) const;
  Status remove(const BlockKey& key) const;

 private:
  BlockFiles(FileSystem& files, const std::string& root, const std::string& name)
      : files_(&files), root_(root), folder_(root + "/" + name) {}

  std::string path_of(const BlockKey& key) const;

  FileSystem* files_;
  std::string root_;
  std::string folder_;
  std::unique_ptr<File> lock_;
  int32_t capacity_ = 0;
  std::vector<BlockKey> found_;
};

}  // namespace varve::cache

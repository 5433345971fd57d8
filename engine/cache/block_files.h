#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/hash.h"
#include "engine/cache/keys.h"
#include "engine/runtime/files.h"

namespace varve::cache {

// The cache's disk tier: a file for each block, in a folder for each model identity.
// docs/conversation-cache.md gives the format.
class BlockFiles {
 public:
  // Locks `root`. Other models' files keep a quarter of the budget at most, the newest of them.
  static Result<BlockFiles> open(FileSystem& files, const std::string& root, Hash identity,
                                 uint64_t block_bytes, uint64_t budget_bytes);

  int32_t capacity() const { return capacity_; }
  // What the folder held when it was opened.
  const std::vector<BlockKey>& found() const { return found_; }

  Status write(const BlockKey& key, std::span<const std::byte> block) const;
  // Fails if the file is not exactly what was written for this key.
  Status read(const BlockKey& key, std::span<std::byte> block) const;
  Status remove(const BlockKey& key) const;

 private:
  BlockFiles(FileSystem& files, std::string folder) : files_(&files), folder_(std::move(folder)) {}

  std::string path_of(const BlockKey& key) const;
  Status find_blocks();

  FileSystem* files_;
  std::string folder_;
  std::unique_ptr<File> lock_;
  int32_t capacity_ = 0;
  std::vector<BlockKey> found_;
};

}  // namespace varve::cache

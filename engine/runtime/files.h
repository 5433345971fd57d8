#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/memory.h"
#include "engine/runtime/status.h"

namespace varve {

enum class OpenMode {
  read,
  write,    // creates the file if need be, keeps its contents, and can read too
  replace,  // like write, but empties it
};

// Errors name the path. A full disk is `disk_full`.
class File {
 public:
  virtual ~File() = default;

  virtual const std::string& path() const noexcept = 0;
  virtual Result<uint64_t> size() = 0;
  // Fills `into`; a file that ends first is an `io` error.
  virtual Status read_at(uint64_t offset, std::span<std::byte> into) = 0;
  // A hint that starts bringing these bytes into the page cache, and does not wait for them.
  virtual void read_ahead(uint64_t /*offset*/, uint64_t /*bytes*/) {}
  virtual Status write_at(uint64_t offset, std::span<const std::byte> bytes) = 0;
  // Growing leaves a hole that reads as zeros.
  virtual Status resize(uint64_t size) = 0;
  virtual Status sync() = 0;
  // Exclusive among processes until the file is closed; `in_use` if another holds it.
  virtual Status lock() = 0;
  // Maps the whole file, read-only. Outlives the File.
  virtual Result<std::unique_ptr<Mapping>> map() = 0;
};

struct FileInfo {
  std::string name;
  bool is_directory = false;
  uint64_t size = 0;
  int64_t modified_unix_ms = 0;
};

class FileSystem {
 public:
  virtual ~FileSystem() = default;

  virtual Result<std::unique_ptr<File>> open(const std::string& path, OpenMode mode) = 0;
  virtual Result<FileInfo> info(const std::string& path) = 0;
  // Sorted by name.
  virtual Result<std::vector<FileInfo>> list(const std::string& directory) = 0;
  // Makes missing parents too. New directories are private to the user.
  virtual Status make_directories(const std::string& path) = 0;
  // Atomic; replaces `to`.
  virtual Status rename(const std::string& from, const std::string& to) = 0;
  virtual Status remove(const std::string& path) = 0;
  virtual Result<uint64_t> free_bytes(const std::string& path) = 0;
};

Result<std::string> read_file(FileSystem& files, const std::string& path, uint64_t limit_bytes);
// Readers see the old contents or the new, also after a crash.
Status write_file_atomically(FileSystem& files, const std::string& path, std::string_view contents);

}  // namespace varve

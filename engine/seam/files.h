#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/seam/memory.h"
#include "engine/seam/status.h"

namespace varve {

enum class OpenMode {
  read,
  write,    // creates the file if need be, keeps its contents, and can read too
  replace,  // like write, but empties it
};

// It changes whenever a file is written to or replaced, and also when it is only touched.
struct FileStamp {
  uint64_t device = 0;
  uint64_t inode = 0;
  uint64_t size = 0;
  int64_t modified_unix_ns = 0;
  int64_t changed_unix_ns = 0;  // no program can set this one

  bool operator==(const FileStamp&) const = default;
};

// Errors name the path. A full disk is `disk_full`.
class File {
 public:
  virtual ~File() = default;

  virtual const std::string& path() const noexcept = 0;
  virtual Result<uint64_t> size() = 0;
  // Of the open file, whatever has become of its path.
  virtual Result<FileStamp> stamp() = 0;
  // The bytes from `offset` up to the result are known to be zeros: they lie in a hole.
  virtual uint64_t skip_hole(uint64_t offset) { return offset; }
  // Fills `into`; a file that ends first is an `io` error.
  virtual Status read_at(uint64_t offset, std::span<std::byte> into) = 0;
  // A hint that starts bringing these bytes into the page cache, and does not wait for them.
  virtual void read_ahead(uint64_t /*offset*/, uint64_t /*bytes*/) {}
  // A hint that these bytes need not stay in the page cache.
  virtual void drop_from_cache(uint64_t /*offset*/, uint64_t /*bytes*/) {}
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
  // `observer` is called, on any task, for each file that is opened or examined and each read that
  // has ended. Set it before another task uses files.
  virtual void observe(std::function<void()> observer) = 0;
};

Result<std::string> read_file(FileSystem& files, const std::string& path, uint64_t limit_bytes);
// Readers see the old contents or the new, also after a crash.
Status write_file_atomically(FileSystem& files, const std::string& path, std::string_view contents);

}  // namespace varve

// The simulated file system. The fault that it produces by itself is a full disk. Read errors, torn
// writes, damaged files and slow accesses are added by faults/wrap_files.cpp. It does not lose
// unsynced writes, since no simulated machine loses power during a run.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/seam/files.h"
#include "sim/runtime/pages.h"
#include "sim/runtime/process.h"

namespace varve::sim {

// A file system in memory. Paths are absolute or start from "/", and there are no links.
class Disk {
 public:
  explicit Disk(uint64_t capacity_bytes);

  // The file system as one process sees it.
  std::unique_ptr<FileSystem> mount(Process& process);
  // Adds a file and its folders. Many disks can share `contents`: a write copies it first.
  // Without a `stamp`, it gets one of the year 1970.
  void install(const std::string& path, std::shared_ptr<Pages> contents,
               const std::optional<FileStamp>& stamp = std::nullopt);
  // As another program would, these change a file's times and remove a folder with its contents.
  void touch(const std::string& path, int64_t unix_time_ms);
  void remove_all(const std::string& folder);
  // Null if there is no such file.
  std::shared_ptr<Pages> contents(const std::string& path) const;
  // Whether all that was written to this file would outlast a power cut.
  bool is_synced(const std::string& path) const;
  // Sorted.
  std::vector<std::string> paths_under(const std::string& folder) const;

  // If set, it is called for a file that is to be read and is not here, and may install it.
  std::function<void(const std::string& path)> find_elsewhere;

  // If set, it is called for each file that gets a new name.
  std::function<void(const std::string& path, bool is_synced)> on_rename;

  uint64_t used_bytes() const { return used_bytes_; }
  // The most on any one day of virtual time.
  uint64_t most_written_in_a_day() const;

 private:
  struct Node;
  class OpenFile;
  class Mount;

  Status make_directories(const std::string& path);
  std::shared_ptr<Node> add(const std::string& path);
  uint64_t free_bytes() const;

  uint64_t capacity_bytes_;
  uint64_t used_bytes_ = 0;
  uint64_t nodes_made_ = 0;
  std::map<int64_t, uint64_t> written_on_day_;
  std::map<std::string, std::shared_ptr<Node>> nodes_;
};

}  // namespace varve::sim

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "engine/seam/files.h"

namespace varve::recorder {

struct RecordingFile {
  std::string path;
  int64_t unix_time_ms = 0;
  int64_t port = 0;
  std::string kind;
};

// Nothing unless the file's name is "TIME-PORT-KIND.jsonl.gz".
std::optional<RecordingFile> parse_recording_path(const std::string& path);

// A folder that holds a bounded number of recordings, named "TIME-PORT-KIND.jsonl.gz".
struct RecordingFolder {
  std::string folder;
  size_t capacity = 0;
  bool keeps_first_of_each_kind = false;

  std::string path(int64_t unix_time_ms, int64_t port, std::string_view kind) const;
  // Oldest first. None if the folder cannot be read.
  std::vector<RecordingFile> entries(FileSystem& files) const;
  // Writes or replaces a file, which it returns, and removes the oldest that are too many.
  Result<std::unique_ptr<File>> put(FileSystem& files, const std::string& path,
                                    std::string_view contents) const;
};

}  // namespace varve::recorder

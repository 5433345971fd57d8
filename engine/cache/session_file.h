#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/cache/hash.h"
#include "engine/cache/keys.h"
#include "engine/seam/files.h"

namespace varve::cache {

// Goes through the blocks of a session file, a batch at a time. docs/formats.md gives the format.
class SessionFile {
 public:
  // `head` is how the file begins.
  SessionFile(std::string path, std::string head, std::vector<BlockKey> keys, uint64_t block_bytes,
              Hash identity);

  size_t block_count() const { return keys_.size(); }
  // Goes on to the next batch, all of whose blocks are absent. False after the last.
  bool next_batch();
  std::span<const BlockKey> batch() const { return std::span(keys_).subspan(first_, count_); }
  std::span<std::byte> block(size_t index);
  bool is_present(size_t index) const { return present_[index]; }
  void set_present(size_t index) { present_[index] = true; }

  // These wait for the disk. A block that cannot be read, or is not what was written for its key
  // and for the weights with this digest, stays absent.
  Status read_batch(FileSystem& files, Hash weights);
  // After the last batch, this writes the head and gives the file its name. A failure leaves any
  // earlier file of that name as it was.
  Status write_batch(FileSystem& files, Hash weights);

 private:
  Status write(FileSystem& files, const std::string& temporary, Hash weights);
  Hash checksum_at(size_t index, Hash weights);
  uint64_t offset() const { return head_.size() + first_ * record_bytes_; }

  std::string path_;
  std::string head_;
  Hash owner_;  // of the model and the head
  std::vector<BlockKey> keys_;
  uint64_t record_bytes_;
  std::unique_ptr<File> file_;
  size_t first_ = 0;
  size_t count_ = 0;
  std::vector<std::byte> records_;
  std::vector<bool> present_;
};

}  // namespace varve::cache

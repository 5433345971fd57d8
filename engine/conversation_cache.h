#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "engine/cache/block_store.h"
#include "engine/cache/disk_task.h"
#include "engine/loaded_model.h"
#include "engine/schedule/decisions.h"
#include "engine/schedule/events.h"

namespace varve {

// Moves blocks between the device, the store and the disk, as the scheduler decides.
class ConversationCache {
 public:
  struct Setup {
    std::span<std::byte> memory;  // empty: nothing is kept beyond the device's slots
    std::string folder;           // empty: no disk tier
    uint64_t disk_bytes = 0;
    std::function<void()> wake;  // called on another task when there is a report to take
    std::function<void()> progressed = [] {};  // called while `open` reads the model
    cache::WeightFiles* weights = nullptr;     // null: the model's files are not watched
  };

  // A disk that cannot be used is logged and done without.
  static Result<std::unique_ptr<ConversationCache>> open(Runtime& runtime, LoadedModel& model,
                                                         const Setup& setup);
  ConversationCache(Runtime& runtime, Executor& executor, const Setup& setup, cache::Hash identity);

  cache::Hash identity() const { return identity_; }
  int32_t ram_blocks() const { return store_.blocks(); }
  int32_t disk_blocks() const { return disk_ ? disk_->files().capacity() : 0; }
  int32_t state_parts() const;
  schedule::Recovered recovered() const;
  cache::WeightFiles& weights() { return *weights_; }
  cache::BlockStore& store() { return store_; }
  void wake() const { wake_(); }

  Status carry_out(const schedule::Save& save);
  Status carry_out(const schedule::Restore& restore);
  Status carry_out(const schedule::Discard& discard);
  Status carry_out(const schedule::WriteToDisk& write);
  Status carry_out(const schedule::ReadFromDisk& read);
  Status carry_out(const schedule::RemoveFromDisk& remove);
  std::optional<schedule::Event> take_report(Wait wait);

 private:
  Status open_disk(const Setup& setup);
  Status add_disk_transfer(cache::DiskTask::Action action, const cache::StoredBlock& stored);
  // On the device, and in the store, for each piece of the block.
  using Ends = std::vector<std::pair<Out<std::byte>, Out<std::byte>>>;
  Ends ends_of(int32_t slot, const schedule::BlockCopy& copy) const;

  Runtime& runtime_;
  Executor& executor_;
  cache::Hash identity_;
  cache::WeightFiles no_files_;
  cache::WeightFiles* weights_;
  cache::BlockStore store_;
  std::unique_ptr<Buffer> store_buffer_;
  std::unique_ptr<cache::DiskTask> disk_;
  std::function<void()> wake_;
  bool read_from_disk_ = false;  // since the last restore
};

}  // namespace varve

#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>

#include "engine/cache/block_files.h"
#include "engine/cache/block_store.h"
#include "engine/cache/weight_files.h"
#include "engine/seam/channel.h"

namespace varve::cache {

// Does the disk tier's work in order, on a task of its own, so that no step waits for a disk.
class DiskTask {
 public:
  enum class Action : uint8_t { write, read, remove, report_loss };
  struct Transfer {
    Action action = Action::remove;
    StoredBlock stored;
    std::span<std::byte> memory;  // the task's until the transfer is reported
    bool ok = false;
    std::vector<BlockKey> lost;  // their files have gone, or are of no use
  };

  // It spares the disk. Writes beyond it fail.
  struct Allowance {
    DailyWrites& written;
    uint64_t daily_bytes = 0;
  };

  // `wake` is called on the task after each report. Transfers wait until the weights' digest is
  // known.
  static Result<std::unique_ptr<DiskTask>> start(Runtime& runtime, BlockFiles files,
                                                 const WeightFiles& weights, Allowance allowance,
                                                 std::function<void()> wake);
  DiskTask(Runtime& runtime, BlockFiles files, const WeightFiles& weights, Allowance allowance,
           std::function<void()> wake);
  ~DiskTask();

  const BlockFiles& files() const { return files_; }
  // False if the queue is full.
  bool add(const Transfer& transfer);
  // A write or a read that has ended, or a loss, if there is one by the deadline.
  std::optional<Transfer> take_report(Wait wait);

 private:
  void run();
  Status perform(const Transfer& transfer);
  Result<Hash> await_digest() const;
  Status write(const Transfer& transfer, Hash weights);
  Status read(const Transfer& transfer, Hash weights);
  void look_for_losses();
  void report_lost(const std::function<bool(const BlockKey&, bool is_own)>& is_lost);
  void report(Transfer transfer);
  Status charge(uint64_t bytes) const;

  Runtime& runtime_;
  BlockFiles files_;
  const WeightFiles& weights_;
  std::map<BlockKey, bool> on_disk_;  // true if this task wrote it
  std::atomic<bool> closing_ = false;
  Allowance allowance_;
  std::function<void()> wake_;
  Channel<Transfer> transfers_;
  Channel<Transfer> reports_;
  std::unique_ptr<Task> task_;
};

}  // namespace varve::cache

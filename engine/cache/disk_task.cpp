#include "engine/cache/disk_task.h"
#include "engine/protocol/reasons.h"

#include <algorithm>

namespace varve::cache {
namespace {

// Room to remove every file at once.
constexpr size_t kQueueTransfers = 1 << 18;
constexpr Duration kBetweenWarnings = 60s;
// For files that have expired, or that somebody has deleted.
constexpr Duration kBetweenLooks = 1h;

}  // namespace

Result<std::unique_ptr<DiskTask>> DiskTask::start(Runtime& runtime, BlockFiles files,
                                                  const WeightFiles& weights, Allowance allowance,
                                                  std::function<void()> wake) {
  auto disk =
      std::make_unique<DiskTask>(runtime, std::move(files), weights, allowance, std::move(wake));
  VARVE_ASSIGN(disk->task_, runtime.spawn("cache disk", [self = disk.get()] { self->run(); }));
  return disk;
}

DiskTask::DiskTask(Runtime& runtime, BlockFiles files, const WeightFiles& weights,
                   Allowance allowance, std::function<void()> wake)
    : runtime_(runtime),
      files_(std::move(files)),
      weights_(weights),
      allowance_(allowance),
      wake_(std::move(wake)),
      transfers_(runtime, kQueueTransfers),
      reports_(runtime, kQueueTransfers) {}

DiskTask::~DiskTask() {
  closing_ = true;
  transfers_.close();
  reports_.close();
}

bool DiskTask::add(const Transfer& transfer) {
  return transfers_.push(transfer, runtime_.within(0s, "the disk")).ok();
}

std::optional<DiskTask::Transfer> DiskTask::take_report(Wait wait) {
  const Result<Transfer> report = reports_.pop(wait);
  return report.ok() ? std::optional(*report) : std::nullopt;
}

void DiskTask::run() {
  for (const BlockKey& key : files_.found()) on_disk_[key] = false;
  Instant next_warning = runtime_.now();
  Instant next_look = next_warning + kBetweenLooks;
  while (true) {
    Result<Transfer> transfer = transfers_.pop({"a block to move", next_look});
    if (transfer.is(ErrorCode::timed_out)) {
      look_for_losses();
      next_look = runtime_.now() + kBetweenLooks;
      continue;
    }
    if (!transfer.ok()) return;
    const Status status = perform(*transfer);
    if (transfer->action == Action::remove || closing_) continue;
    if (!status.ok() && runtime_.now() >= next_warning) {
      runtime_.log(LogLevel::warning, "cache_disk_failed",
                   "conversation cache on disk: " + status.error().message,
                   fields_of(status.error()));
      next_warning = runtime_.now() + kBetweenWarnings;
    }
    transfer->ok = status.ok();
    report(*std::move(transfer));
  }
}

Status DiskTask::perform(const Transfer& transfer) {
  if (transfer.action == Action::remove) {
    on_disk_.erase(transfer.stored.key);
    return files_.remove(transfer.stored.key);
  }
  VARVE_ASSIGN(const Hash weights, await_digest());
  return transfer.action == Action::read ? read(transfer, weights) : write(transfer, weights);
}

Result<Hash> DiskTask::await_digest() const {
  Duration patience = 0s;
  do {
    const auto digest = weights_.digest(runtime_.within(patience, "the weights to be hashed"));
    if (digest) return *digest;
    patience = 100ms;
  } while (!closing_);
  return Error{ErrorCode::closed, "the engine is stopping"};
}

Status DiskTask::write(const Transfer& transfer, Hash weights) {
  VARVE_TRY(charge(transfer.memory.size()));
  Status written = files_.write(transfer.stored.key, weights, transfer.memory);
  if (written.is(ErrorCode::not_found)) {
    look_for_losses();
    VARVE_TRY(files_.take_folder());
    runtime_.log(LogLevel::info, "cache_folder_remade",
                 "conversation cache: its folder had gone, and has been made again");
    written = files_.write(transfer.stored.key, weights, transfer.memory);
  }
  if (written.ok()) on_disk_[transfer.stored.key] = true;
  return written;
}

Status DiskTask::read(const Transfer& transfer, Hash weights) {
  Status read = files_.read(transfer.stored.key, weights, transfer.memory);
  if (read.is(ErrorCode::not_found) && on_disk_.contains(transfer.stored.key)) look_for_losses();
  // Found one by one, they would keep the right blocks from being written for a long time.
  if (read.is(ErrorCode::unsupported))
    report_lost([](const BlockKey&, bool is_own) { return !is_own; });
  return read;
}

void DiskTask::look_for_losses() {
  Result<std::vector<BlockKey>> present = files_.list();
  if (!present.ok()) return;
  std::ranges::sort(*present);
  report_lost(
      [&](const BlockKey& key, bool) { return !std::ranges::binary_search(*present, key); });
}

void DiskTask::report_lost(const std::function<bool(const BlockKey&, bool)>& is_lost) {
  Transfer loss{.action = Action::report_loss};
  for (const auto& [key, is_own] : on_disk_) {
    if (is_lost(key, is_own)) loss.lost.push_back(key);
  }
  for (const BlockKey& key : loss.lost) on_disk_.erase(key);
  if (!loss.lost.empty()) report(std::move(loss));
}

void DiskTask::report(Transfer transfer) {
  if (reports_.push(std::move(transfer), runtime_.within(0s, "room for a report")).ok()) wake_();
}

Status DiskTask::charge(uint64_t bytes) const {
  DailyWrites& written = allowance_.written;
  const int64_t today = runtime_.now().time_since_epoch() / 24h;
  if (written.day != today) written = {today};
  if (written.bytes + bytes > allowance_.daily_bytes) {
    return make_error(ErrorCode::disk_full,
                      "it has written its {} MiB for the day; --conversation-cache-disk-mib "
                      "raises that",
                      allowance_.daily_bytes / kMiB)
        .because(reason::kWriteAllowanceSpent);
  }
  written.bytes += bytes;
  return {};
}

}  // namespace varve::cache

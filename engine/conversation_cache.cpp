#include "engine/conversation_cache.h"

#include <algorithm>
#include <array>

#include "engine/cache/identity.h"

namespace varve {

using Action = cache::DiskTask::Action;

// By default 128 GiB, at which a common 1 TB SSD reaches its rated 600 TB after twelve years.
constexpr uint64_t kFillsInADay = 8;

Result<std::unique_ptr<ConversationCache>> ConversationCache::open(Runtime& runtime,
                                                                   LoadedModel& model,
                                                                   const Setup& setup) {
  const MemoryPlan& plan = model.executor().plan();
  // A GPU's prefill rounds differently, and would cost the CPU its exact answers.
  const std::array<uint64_t, 6> layout{static_cast<uint64_t>(plan.layout.kv_type),
                                       static_cast<uint64_t>(plan.layout.page_tokens),
                                       plan.footprint.page,
                                       plan.footprint.slot_state,
                                       model.device().info().is_cpu ? 1U : 0U,
                                       cache::kBlockFormatVersion};
  VARVE_ASSIGN(const cache::Hash identity,
               cache::model_identity(model.file(), layout, setup.progressed));
  auto opened = std::make_unique<ConversationCache>(runtime, model.executor(), setup, identity);
  opened->wake_ = setup.wake;
  if (opened->ram_blocks() == 0) return opened;
  VARVE_ASSIGN(opened->store_buffer_, model.device().wrap(setup.memory));
  if (const Status disk = opened->open_disk(setup); !disk.ok()) {
    runtime.log(LogLevel::warning, "cache_not_on_disk",
                "conversations are not kept on disk: " + disk.error().message,
                fields_of(disk.error()));
  }
  return opened;
}

ConversationCache::ConversationCache(Runtime& runtime, Executor& executor, const Setup& setup,
                                     cache::Hash identity)
    : runtime_(runtime),
      executor_(executor),
      identity_(identity),
      no_files_(runtime, {}, ""),
      weights_(setup.weights != nullptr ? setup.weights : &no_files_),
      store_(setup.memory, {identity.low + weights_->generation(), identity.high},
             executor.plan().footprint.page) {}

Status ConversationCache::open_disk(const Setup& setup) {
  if (setup.folder.empty() || setup.disk_bytes == 0) return {};
  VARVE_ASSIGN(cache::BlockFiles files,
               cache::BlockFiles::open(runtime_.files(), setup.folder, identity_,
                                       executor_.plan().footprint.page, setup.disk_bytes));
  const cache::DiskTask::Allowance allowance{store_.daily_writes(),
                                             kFillsInADay * setup.disk_bytes};
  VARVE_ASSIGN(
      disk_, cache::DiskTask::start(runtime_, std::move(files), *weights_, allowance, setup.wake));
  return {};
}

int32_t ConversationCache::state_parts() const {
  const Footprint& bytes = executor_.plan().footprint;
  return static_cast<int32_t>((bytes.slot_state + bytes.page - 1) / bytes.page);
}

schedule::Recovered ConversationCache::recovered() const {
  return {store_.published(), disk_ ? disk_->files().found() : std::vector<cache::BlockKey>()};
}

Status ConversationCache::carry_out(const schedule::Save& save) {
  std::vector<ops::Copy> copies;
  for (const schedule::BlockCopy& copy : save.copies) {
    store_.retract(copy.stored.block);
    for (const auto& [on_device, in_store] : ends_of(save.slot, copy)) {
      copies.push_back({on_device, in_store});
    }
  }
  VARVE_TRY(executor_.copy(copies));
  for (const schedule::BlockCopy& copy : save.copies) store_.publish(copy.stored);
  return {};
}

Status ConversationCache::carry_out(const schedule::Restore& restore) {
  std::vector<ops::Copy> copies;
  for (const schedule::BlockCopy& copy : restore.copies) {
    for (const auto& [on_device, in_store] : ends_of(restore.slot, copy)) {
      copies.push_back({in_store, on_device});
    }
  }
  const Instant started = runtime_.now();
  VARVE_TRY(executor_.copy(copies));
  const uint64_t bytes = restore.copies.size() * executor_.plan().footprint.page;
  const bool from_disk = std::exchange(read_from_disk_, false);
  const double seconds = to_seconds(runtime_.now() - started);
  runtime_.log(LogLevel::info, "cache_restored",
               fmt::format("conversation cache: restored {} from {}, copied in {:.0f} ms",
                           mib_text(bytes), from_disk ? "disk" : "RAM", seconds * 1000),
               {{"from", from_disk ? "disk" : "ram"}, {"bytes", bytes}, {"seconds", seconds}});
  return {};
}

Status ConversationCache::carry_out(const schedule::Discard& discard) {
  store_.retract(discard.block);
  return {};
}

Status ConversationCache::carry_out(const schedule::WriteToDisk& write) {
  return add_disk_transfer(Action::write, write.stored);
}

Status ConversationCache::carry_out(const schedule::ReadFromDisk& read) {
  store_.retract(read.stored.block);
  return add_disk_transfer(Action::read, read.stored);
}

Status ConversationCache::carry_out(const schedule::RemoveFromDisk& remove) {
  return add_disk_transfer(Action::remove, {remove.key});
}

std::optional<schedule::Event> ConversationCache::take_report(Wait wait) {
  const std::optional<cache::DiskTask::Transfer> transfer =
      disk_ ? disk_->take_report(wait) : std::nullopt;
  if (!transfer) return std::nullopt;
  if (transfer->action == Action::report_loss) return schedule::Lost{transfer->lost};
  if (transfer->action == Action::read && transfer->ok) {
    store_.publish(transfer->stored);
    read_from_disk_ = true;
  }
  return schedule::DiskDone{transfer->stored.key, transfer->ok};
}

Status ConversationCache::add_disk_transfer(Action action, const cache::StoredBlock& stored) {
  if (disk_->add({action, stored, store_.bytes_of(stored.block)})) return {};
  return Error{ErrorCode::overloaded, "the conversation cache's disk queue is full"};
}

ConversationCache::Ends ConversationCache::ends_of(int32_t slot,
                                                   const schedule::BlockCopy& copy) const {
  const Out<std::byte> block = store_buffer_->region().slice(store_.offset_of(copy.stored.block),
                                                             executor_.plan().footprint.page);
  const int32_t part = copy.stored.key.part;
  const uint64_t begin = part == 0 ? 0 : (part - 1) * block.count;
  Ends ends;
  uint64_t at = 0;
  for (const Out<std::byte> piece : part == 0 ? executor_.page(copy.page) : executor_.state(slot)) {
    const uint64_t first = std::max(at, begin);
    const uint64_t end = std::min(at + piece.count, begin + block.count);
    if (first < end) {
      ends.emplace_back(piece.slice(first - at, end - first),
                        block.slice(first - begin, end - first));
    }
    at += piece.count;
  }
  return ends;
}

}  // namespace varve

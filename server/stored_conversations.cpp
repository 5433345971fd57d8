#include "server/stored_conversations.h"

#include <algorithm>
#include <functional>

#include "engine/seam/exceptions.h"

namespace varve {
namespace {

constexpr Duration kBetweenSweeps = 1h;

Result<std::vector<FileInfo>> list_if_there(FileSystem& files, const std::string& folder) {
  Result<std::vector<FileInfo>> listed = files.list(folder);
  return listed.is(ErrorCode::not_found) ? std::vector<FileInfo>() : std::move(listed);
}

// Sums up the blocks of which `visit` returns true. Files that varve did not write are passed over.
Result<std::vector<StoredModel>> visit_blocks(
    FileSystem& files, const std::string& folder,
    const std::function<bool(const std::string& path, const FileInfo&)>& visit) {
  std::vector<StoredModel> models;
  VARVE_ASSIGN(const std::vector<FileInfo> identities, list_if_there(files, folder));
  for (const FileInfo& identity : identities) {
    if (!identity.is_directory) continue;
    const std::string path = folder + "/" + identity.name;
    StoredModel model{.identity = identity.name, .oldest_unix_ms = INT64_MAX};
    VARVE_ASSIGN(const std::vector<FileInfo> blocks, list_if_there(files, path));
    for (const FileInfo& block : blocks) {
      if (!block.name.ends_with(".kv") && block.name != "incomplete") continue;
      if (!visit(path + "/" + block.name, block)) continue;
      ++model.blocks;
      model.bytes += block.size;
      model.oldest_unix_ms = std::min(model.oldest_unix_ms, block.modified_unix_ms);
      model.newest_unix_ms = std::max(model.newest_unix_ms, block.modified_unix_ms);
    }
    if (model.blocks > 0) models.push_back(std::move(model));
  }
  return models;
}

}  // namespace

Result<std::vector<StoredModel>> survey_conversations(FileSystem& files,
                                                      const std::string& folder) {
  return visit_blocks(files, folder, [](const std::string&, const FileInfo&) { return true; });
}

Result<std::vector<StoredModel>> remove_conversations(FileSystem& files, const std::string& folder,
                                                      int64_t now_unix_ms, Duration age) {
  Status failure;  // one file that cannot be removed does not keep the others
  const auto remove = [&](const std::string& path, const FileInfo& block) {
    // A date far in the future must not keep a file for ever.
    if (std::abs(now_unix_ms - block.modified_unix_ms) < age / 1ms) return false;
    const Status removed = files.remove(path);
    if (!removed.ok() && !removed.is(ErrorCode::not_found)) failure = removed;
    return removed.ok();
  };
  VARVE_ASSIGN(std::vector<StoredModel> removed, visit_blocks(files, folder, remove));
  // This fails, as it should, for a folder that is not empty.
  for (const StoredModel& model : removed) (void)files.remove(folder + "/" + model.identity);
  VARVE_TRY(failure);
  return removed;
}

ConversationExpiry::ConversationExpiry(Runtime& runtime, std::string folder)
    : runtime_(runtime), folder_(std::move(folder)), monitor_(runtime.make_monitor()) {}

ConversationExpiry::~ConversationExpiry() {
  const MonitorLock lock(*monitor_);
  closed_ = true;
  monitor_->notify_all();
}

Status ConversationExpiry::start() {
  if (folder_.empty()) return {};
  VARVE_ASSIGN(task_, runtime_.spawn("conversation expiry", [this] { run(); }));
  return {};
}

void ConversationExpiry::run() {
  while (!closed_) {
    if (const Status swept = catch_exceptions([this] { return sweep(); }); !swept.ok()) {
      runtime_.log(LogLevel::warning, "cache_expiry_failed",
                   swept.error().within("removing old conversations").message,
                   fields_of(swept.error()));
    }
    MonitorLock lock(*monitor_);
    lock.wait_until(runtime_.within(kBetweenSweeps, "conversations to expire"),
                    [&] { return closed_; });
  }
}

Status ConversationExpiry::sweep() {
  const int64_t now = runtime_.unix_time_ms();
  Result<std::vector<StoredModel>> removed = std::vector<StoredModel>();
  runtime_.offload("removing old conversations", [&] {
    removed = remove_conversations(runtime_.files(), folder_, now, kConversationLifetime);
  });
  VARVE_TRY(removed);
  int64_t blocks = 0;
  for (const StoredModel& model : *removed) blocks += model.blocks;
  if (blocks == 0) return {};
  runtime_.log(LogLevel::info, "cache_expired",
               fmt::format("conversation cache: removed {} blocks that were {} days old", blocks,
                           kConversationLifetime.count()),
               {{"blocks", blocks}, {"days", kConversationLifetime.count()}});
  return {};
}

}  // namespace varve

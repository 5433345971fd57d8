#include "sim/run/stored_files.h"

#include "server/recorder/gzip.h"

namespace varve::sim {
namespace {

constexpr size_t kMostUnzippedBytes = 256 * kMiB;

bool may_be_lost(std::string_view path) { return path.ends_with(".kv") || path.ends_with(".gz"); }
bool is_temporary(std::string_view path) {
  return path.ends_with(".tmp") || path.ends_with(".incomplete");
}

}  // namespace

void check_renamed_file(const std::string& path, bool is_synced, Duration when, Findings findings) {
  if (is_synced || may_be_lost(path)) return;
  findings.add(
      when, "{} was renamed before all of it had been synced, so a power cut would tear it", path);
}

void check_stored_files(const Disk& disk, const History& history, Findings findings) {
  using faults::Kind;
  const auto fired = [&](Kind kind) { return history.fired(kind, {}, kNever); };
  const Duration end = history.log.empty() ? Duration() : history.log.back().when;
  const ServerOptions& options = history.options.server;
  for (const std::string& path : disk.paths_under("/")) {
    const std::shared_ptr<Pages> file = disk.contents(path);
    if (!file || is_temporary(path)) continue;
    if (!may_be_lost(path) && !disk.is_synced(path)) findings.add(end, "{} was never synced", path);
    if (!path.ends_with(".gz")) continue;
    const std::string_view bytes(reinterpret_cast<const char*>(file->bytes().data()),
                                 file->bytes().size());
    const recorder::Unzipped unzipped = recorder::gunzip(bytes, kMostUnzippedBytes);
    const bool may_be_torn =
        path.starts_with(options.state_dir + "/recordings/") && fired(Kind::torn_write);
    if (unzipped.damage.empty() || (unzipped.is_cut_short && may_be_torn)) continue;
    findings.add(end, "{} is not whole: {}", path, unzipped.damage);
  }
  if (history.happened("cache_disk_failed reason=block_damaged") &&
      !fired(Kind::cache_file_damaged)) {
    findings.add(end, "a cached block was read back damaged, and no fault had damaged it");
  }
}

}  // namespace varve::sim

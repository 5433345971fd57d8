#include "engine/cache/disk_task.h"

namespace varve::cache {
namespace {

// Room to remove every file at once.
constexpr size_t kQueueJobs = 1 << 18;
constexpr Duration kBetweenWarnings = 60s;

}  // namespace

Result<std::unique_ptr<DiskTask>> DiskTask::start(Runtime& runtime, BlockFiles files,
                                                  std::function<void()> wake) {
  auto disk = std::make_unique<DiskTask>(runtime, std::move(files), std::move(wake));
  VARVE_ASSIGN(disk->task_, runtime.spawn("cache disk", [self = disk.get()] { self->run(); }));
  return disk;
}

DiskTask::DiskTask(Runtime& runtime, BlockFiles files, std::function<void()> wake)
    : runtime_(runtime),
      files_(std::move(files)),
      wake_(std::move(wake)),
      jobs_(runtime, kQueueJobs),
      reports_(runtime, kQueueJobs) {}

DiskTask::~DiskTask() {
  jobs_.close();
  reports_.close();
}

bool DiskTask::add(const Job& job) { return jobs_.push(job, runtime_.within(0s, "the disk")).ok(); }

std::optional<DiskTask::Job> DiskTask::take_report(Wait wait) {
  const Result<Job> report = reports_.pop(wait);
  return report.ok() ? std::optional(*report) : std::nullopt;
}

void DiskTask::run() {
  Instant next_warning = runtime_.now();
  while (true) {
    Result<Job> job = jobs_.pop(Wait::idle("a block to move"));
    if (!job.ok()) return;
    const Status status = perform(*job);
    if (job->action == Action::remove) continue;
    if (!status.ok() && runtime_.now() >= next_warning) {
      runtime_.log(LogLevel::warning, "conversation cache on disk: " + status.error().message);
      next_warning = runtime_.now() + kBetweenWarnings;
    }
    job->ok = status.ok();
    if (!reports_.push(*job, runtime_.within(0s, "room for a report")).ok()) return;
    wake_();
  }
}

Status DiskTask::perform(const Job& job) const {
  if (job.action == Action::write) return files_.write(job.stored.key, job.memory);
  if (job.action == Action::read) return files_.read(job.stored.key, job.memory);
  return files_.remove(job.stored.key);
}

}  // namespace varve::cache

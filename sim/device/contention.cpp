#include "sim/device/contention.h"

#include <algorithm>
#include <utility>

namespace varve::sim {

Demand& Demand::operator+=(const Demand& other) {
  total += other.total;
  for (int resource = 0; resource < resource_count; ++resource) {
    busy[resource] += other.busy[resource];
  }
  return *this;
}

void Contention::start(Job& job, const Demand& demand) {
  job.work_left = std::max(demand.total, 1.0);
  for (int resource = 0; resource < resource_count; ++resource) {
    job.shares[resource] = demand.busy[resource] / job.work_left;
  }
  job.since = scheduler_.now();
  running_.push_back(&job);
  rebalance();
}

void Contention::cancel(Job& job) {
  if (!job.timer) return;
  scheduler_.cancel(*std::exchange(job.timer, std::nullopt));
  std::erase(running_, &job);
  rebalance();
}

double Contention::slowdown_of(const Job& job) const {
  double slowdown = 1;
  for (int resource = 0; resource < resource_count; ++resource) {
    if (job.shares[resource] == 0) continue;
    double wanted = 0;
    for (const Job* user : running_) {
      if (resource > link_out || user->gpu == job.gpu) wanted += user->shares[resource];
    }
    // A job that needs the resource for a tenth of its time is held up for that tenth only.
    slowdown = std::max(slowdown, 1 + job.shares[resource] * (wanted - 1));
  }
  return slowdown;
}

void Contention::rebalance() {
  const Instant now = scheduler_.now();
  for (Job* job : running_) {
    const double slowdown = slowdown_of(*job);
    if (job->timer && slowdown == job->slowdown) continue;
    if (job->timer) scheduler_.cancel(*job->timer);
    const double done = static_cast<double>((now - job->since).count()) / job->slowdown;
    job->work_left = std::max(job->work_left - done, 0.0);
    job->since = now;
    job->slowdown = slowdown;
    const Duration left(static_cast<Duration::rep>(job->work_left * slowdown));
    job->timer = scheduler_.after(left, [this, job] {
      cancel(*job);
      job->on_done();
    });
  }
}

}  // namespace varve::sim

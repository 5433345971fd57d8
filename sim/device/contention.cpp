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

void Contention::start(Activity& job, const Demand& demand) {
  job.work_left = std::max(demand.total, 1.0);
  for (int resource = 0; resource < resource_count; ++resource) {
    job.shares[resource] = demand.busy[resource] / job.work_left;
  }
  job.since = scheduler_.now();
  running_.push_back(&job);
  rebalance();
}

void Contention::cancel(Activity& job) {
  if (!job.timer) return;
  scheduler_.cancel(*std::exchange(job.timer, std::nullopt));
  std::erase(running_, &job);
  rebalance();
}

// Modest users get all that they ask for, and the others equal parts of the rest.
double Contention::fair_share(int resource, int32_t gpu) const {
  double share = 0;
  while (true) {
    double left = 1;
    int greedy = 0;
    for (const Activity* user : running_) {
      if (resource <= link_out && user->gpu != gpu) continue;
      if (user->shares[resource] > share) {
        ++greedy;
      } else {
        left -= user->shares[resource];
      }
    }
    if (greedy == 0 || left / greedy <= share) return share;
    share = left / greedy;
  }
}

double Contention::slowdown_of(const Activity& job) const {
  double slowdown = 1;
  for (int resource = 0; resource < resource_count && running_.size() > 1; ++resource) {
    if (job.shares[resource] == 0) continue;
    slowdown = std::max(slowdown, job.shares[resource] / fair_share(resource, job.gpu));
  }
  return slowdown;
}

void Contention::rebalance() {
  const Instant now = scheduler_.now();
  for (Activity* job : running_) {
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

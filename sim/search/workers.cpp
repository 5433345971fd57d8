#include "sim/search/workers.h"

#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <vector>

#include "engine/seam/processes.h"

namespace varve::sim {
namespace {

constexpr size_t kLastWordsBytes = 4000;

bool send_all(int socket, const void* data, size_t size) {
  const auto* next = static_cast<const char*>(data);
  for (ssize_t sent = 0; size > 0; next += sent, size -= sent) {
    sent = send(socket, next, size, MSG_NOSIGNAL);
    if (sent < 0) return false;
  }
  return true;
}

bool receive_all(int socket, void* data, size_t size) {
  auto* next = static_cast<char*>(data);
  for (ssize_t got = 0; size > 0; next += got, size -= got) {
    got = recv(socket, next, size, 0);
    if (got <= 0) return false;
  }
  return true;
}

// An index comes in; a length and an output go out.
[[noreturn]] void serve_jobs(int socket, const WorkerSpec& spec, const Job& job) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  // The heap keeps what one job has freed for the next, which saves its page faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 256 << 20);
  // If the timer ever runs out, its SIGPROF ends the worker.
  const Heartbeat heartbeat = [&] {
    const Duration limit = spec.longest_without_heartbeat;
    const itimerval timer{.it_value = {limit / 1s, limit % 1s / 1us}};
    setitimer(ITIMER_PROF, &timer, nullptr);
  };
  for (uint64_t index = 0; receive_all(socket, &index, sizeof index);) {
    heartbeat();
    const std::string output = job(index, heartbeat);
    const uint64_t size = output.size();
    if (!send_all(socket, &size, sizeof size) || !send_all(socket, output.data(), size)) break;
  }
  _exit(0);
}

class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  Status give(uint64_t index, const WorkerSpec& spec, const Job& job) {
    if (pid_ < 0) VARVE_TRY(start(spec, job));
    index_ = index;
    send_all(socket_, &index, sizeof index);  // a death shows in take()
    return {};
  }

  Result<std::string> take() {
    index_.reset();
    uint64_t size = 0;
    if (!receive_all(socket_, &size, sizeof size)) return death();
    std::string output(size, '\0');
    if (!receive_all(socket_, output.data(), size)) return death();
    return output;
  }

  const std::optional<uint64_t>& index() const { return index_; }
  int socket() const { return socket_; }

 private:
  Status start(const WorkerSpec& spec, const Job& job) {
    std::array<int, 2> ends{};
    std::fflush(nullptr);
    stderr_ = memfd_create("varve-worker", 0);
    if (stderr_ >= 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) == 0) pid_ = fork();
    if (pid_ < 0) {
      return make_error(ErrorCode::io, "cannot start a worker: {}", std::strerror(errno));
    }
    socket_ = ends[0];
    if (pid_ == 0) {
      if (spec.captures_stderr) dup2(stderr_, STDERR_FILENO);
      serve_jobs(ends[1], spec, job);
    }
    close(ends[1]);
    return {};
  }

  int stop() {
    int status = 0;
    if (pid_ < 0) return status;
    kill(pid_, SIGKILL);
    waitpid(std::exchange(pid_, -1), &status, 0);
    close(socket_);
    close(stderr_);
    return status;
  }

  Error death() {
    std::string words(kLastWordsBytes, '\0');
    words.resize(std::max<ssize_t>(pread(stderr_, words.data(), words.size(), 0), 0));
    const int status = stop();
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGPROF) {
      return {ErrorCode::timed_out, "a loop went on without a seam call"};
    }
    const ExitStatus exit = WIFSIGNALED(status) ? ExitStatus{.signal = WTERMSIG(status)}
                                                : ExitStatus{.code = WEXITSTATUS(status)};
    return make_error(ErrorCode::internal, "the worker ended with {}\n{}", to_string(exit), words);
  }

  pid_t pid_ = -1;
  int socket_ = -1;
  int stderr_ = -1;
  std::optional<uint64_t> index_;
};

void collect(std::vector<Worker>& workers, std::map<uint64_t, Result<std::string>>& outputs) {
  std::vector<pollfd> busy;
  busy.reserve(workers.size());
  for (const Worker& worker : workers)
    busy.push_back({worker.index() ? worker.socket() : -1, POLLIN});
  poll(busy.data(), busy.size(), -1);
  for (size_t i = 0; i < workers.size(); ++i) {
    if (busy[i].revents == 0) continue;
    const uint64_t index = *workers[i].index();
    outputs.emplace(index, workers[i].take());
  }
}

}  // namespace

Status run_in_workers(const WorkerSpec& spec, uint64_t count, const Job& job, const JobDone& done) {
  std::vector<Worker> workers(std::min<uint64_t>(spec.count, count));
  std::map<uint64_t, Result<std::string>> outputs;  // that wait for an earlier one
  for (uint64_t given = 0, handed_out = 0; handed_out < count;) {
    for (Worker& worker : workers) {
      if (!worker.index() && given < count) VARVE_TRY(worker.give(given++, spec, job));
    }
    collect(workers, outputs);
    for (; outputs.contains(handed_out); ++handed_out) {
      if (!done(handed_out, outputs.extract(handed_out).mapped())) return {};
    }
  }
  return {};
}

}  // namespace varve::sim

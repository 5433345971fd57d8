#include "engine/runtime/real/children.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "engine/runtime/real/host_memory.h"
#include "engine/runtime/real/sockets.h"
#include "engine/runtime/tasks.h"

namespace varve::posix {
namespace {

// A child finds its link here, and its shared memory in the descriptors that follow.
constexpr int kLinkDescriptor = 3;
constexpr int kExitCannotExecute = 127;
constexpr std::string_view kCannotStart = "cannot start a process";

// The first bytes on a link.
struct Greeting {
  static constexpr uint32_t kMagic = 0x76727661;
  uint32_t magic = kMagic;
  uint32_t shared_count = 0;
};

// All that the child needs between fork and exec, where it may not allocate.
struct Launch {
  std::vector<char*> arguments;
  std::vector<Descriptor> inherited;  // numbered above the places to which they move
  pid_t parent = 0;
  int descriptor_limit = 0;
};

void close_from(int first, int limit) {
  if (::syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  for (int number = first; number < limit; ++number) ::close(number);
}

[[noreturn]] void become_child(const Launch& launch) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != launch.parent) ::_exit(kExitCannotExecute);
  ::setsid();
  for (const int number : {SIGTERM, SIGINT}) std::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);

  const int nothing = ::open("/dev/null", O_RDWR);
  ::dup2(nothing, STDIN_FILENO);
  ::dup2(nothing, STDOUT_FILENO);
  int next = kLinkDescriptor;
  for (const Descriptor& descriptor : launch.inherited) ::dup2(descriptor.get(), next++);
  close_from(next, launch.descriptor_limit);
  // The running binary, even if its file has been replaced since.
  ::execv("/proc/self/exe", launch.arguments.data());
  ::_exit(kExitCannotExecute);
}

// A child's life, shared with the thread that keeps it. The kernel sends the parent-death signal
// when the forking *thread* ends, so that thread stays until it has reaped the child.
struct Life {
  std::mutex mutex;
  pid_t pid = 0;
  std::optional<ExitStatus> exit;  // once set, the pid may be another process's
  Descriptor ended;                // an eventfd, readable from then on

  void send(int signal) {
    const std::lock_guard lock(mutex);
    if (!exit) ::kill(pid, signal);
  }

  std::optional<ExitStatus> exit_status() {
    const std::lock_guard lock(mutex);
    return exit;
  }

  void reap() {
    siginfo_t info = {};
    TEMP_FAILURE_RETRY(::waitid(P_PID, pid, &info, WEXITED | WNOWAIT));
    const std::lock_guard lock(mutex);
    ::waitpid(pid, nullptr, 0);
    exit = info.si_code == CLD_EXITED ? ExitStatus{.code = info.si_status}
                                      : ExitStatus{.signal = info.si_status};
    ::eventfd_write(ended.get(), 1);
  }
};

Status fork_from_keeper(const Launch& launch, const std::shared_ptr<Life>& life) {
  std::promise<int> forked;
  std::future<int> fork_error = forked.get_future();
  try {
    std::thread([&launch, life, forked = std::move(forked)]() mutable {
      // Until the child has dropped this process's handlers, none may run in it.
      sigset_t all;
      ::sigfillset(&all);
      ::pthread_sigmask(SIG_SETMASK, &all, nullptr);
      life->pid = ::fork();
      if (life->pid == 0) become_child(launch);
      forked.set_value(life->pid < 0 ? errno : 0);
      if (life->pid > 0) life->reap();
    }).detach();
  } catch (const std::system_error& error) {
    return system_error(error.code().value(), kCannotStart);
  }
  if (const int number = fork_error.get()) return system_error(number, kCannotStart);
  return {};
}

Result<Launch> prepare_launch(const ChildSpec& spec, const Descriptor& link) {
  Launch launch = {.arguments = {program_invocation_name},
                   .parent = ::getpid(),
                   .descriptor_limit = ::getdtablesize()};
  for (const std::string& word : spec.arguments) {
    launch.arguments.push_back(const_cast<char*>(word.c_str()));
  }
  launch.arguments.push_back(nullptr);

  std::vector<int> originals = {link.get()};
  for (const SharedMemory* memory : spec.shared) originals.push_back(descriptor_of(*memory));
  for (const int original : originals) {
    const int above = kLinkDescriptor + static_cast<int>(originals.size());
    Descriptor copy(::fcntl(original, F_DUPFD_CLOEXEC, above));
    if (!copy.valid()) return system_error(errno, kCannotStart);
    launch.inherited.push_back(std::move(copy));
  }
  return launch;
}

class Child final : public ChildProcess {
 public:
  Child(std::shared_ptr<Life> life, std::unique_ptr<Readiness> ended,
        std::unique_ptr<ByteStream> link)
      : life_(std::move(life)), ended_(std::move(ended)), link_(std::move(link)) {}
  ~Child() override { life_->send(SIGKILL); }

  int pid() const noexcept override { return life_->pid; }
  ByteStream& link() noexcept override { return *link_; }
  void terminate() noexcept override { life_->send(SIGTERM); }
  void kill() noexcept override { life_->send(SIGKILL); }

  Result<ExitStatus> wait_for_exit(Wait wait) override {
    while (true) {
      if (const auto status = life_->exit_status()) return *status;
      if (!ended_->wait(Direction::read, wait.deadline)) return wait_expired(wait);
    }
  }

 private:
  std::shared_ptr<Life> life_;
  std::unique_ptr<Readiness> ended_;
  std::unique_ptr<ByteStream> link_;
};

Result<std::unique_ptr<Mapping>> map_inherited(const Descriptor& descriptor) {
  struct stat status = {};
  if (::fstat(descriptor.get(), &status) != 0) {
    return system_error(errno, "cannot find the parent's shared memory");
  }
  return map_descriptor(descriptor.get(), static_cast<uint64_t>(status.st_size), true);
}

}  // namespace

Result<std::unique_ptr<ChildProcess>> start_child(Watcher& watcher, const ChildSpec& spec) {
  int ends[2];
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) != 0) {
    return system_error(errno, kCannotStart);
  }
  Descriptor ours(ends[0]);
  const Descriptor theirs(ends[1]);
  const Greeting greeting = {.shared_count = static_cast<uint32_t>(spec.shared.size())};
  if (::send(ours.get(), &greeting, sizeof greeting, MSG_NOSIGNAL) < 0) {
    return system_error(errno, kCannotStart);
  }
  VARVE_ASSIGN(auto link, make_stream(watcher, std::move(ours)));

  const auto life = std::make_shared<Life>();
  life->ended = Descriptor(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!life->ended.valid()) return system_error(errno, kCannotStart);
  VARVE_ASSIGN(auto ended, watcher.watch(life->ended.get()));

  VARVE_ASSIGN(const Launch launch, prepare_launch(spec, theirs));
  VARVE_TRY(fork_from_keeper(launch, life));
  return std::make_unique<Child>(life, std::move(ended), std::move(link));
}

Result<ParentLink> take_parent_link(Watcher& watcher) {
  Greeting greeting;
  if (::recv(kLinkDescriptor, &greeting, sizeof greeting, MSG_DONTWAIT | MSG_PEEK) !=
          static_cast<ssize_t>(sizeof greeting) ||
      greeting.magic != Greeting::kMagic) {
    return Error{ErrorCode::invalid_input, "this process was not started by a varve server"};
  }
  ::recv(kLinkDescriptor, &greeting, sizeof greeting, MSG_DONTWAIT);
  // Else `ps` and the OOM killer's report would call this process "exe".
  ::prctl(PR_SET_NAME, program_invocation_short_name);

  ParentLink parent;
  VARVE_ASSIGN(parent.link, make_stream(watcher, Descriptor(kLinkDescriptor)));
  for (uint32_t index = 1; index <= greeting.shared_count; ++index) {
    VARVE_ASSIGN(parent.shared.emplace_back(),
                 map_inherited(Descriptor(kLinkDescriptor + static_cast<int>(index))));
  }
  return parent;
}

}  // namespace varve::posix

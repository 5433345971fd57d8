// For LD_PRELOAD: making the folder that HUNG_FOLDER names never returns, and no file is read
// while the one that HUNG_WHILE names exists.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>

extern "C" int mkdir(const char* path, mode_t mode) noexcept {
  if (const char* hung = std::getenv("HUNG_FOLDER");
      hung != nullptr && std::strcmp(path, hung) == 0) {
    while (true) ::pause();
  }
  return ::mkdirat(AT_FDCWD, path, mode);
}

extern "C" ssize_t pread(int fd, void* buf, size_t nbytes, off_t offset) {
  const char* flag = std::getenv("HUNG_WHILE");
  while (flag != nullptr && ::access(flag, F_OK) == 0) ::usleep(10'000);
  const iovec into{buf, nbytes};
  return ::preadv(fd, &into, 1, offset);
}

// The program's own definitions come before the C library's, also for calls from libstdc++.
#include "tests/runtime/bundle/failing_writes.hpp"

#include <dlfcn.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>

namespace kiln::test {
namespace {

std::atomic<bool> is_armed = false;
int calls_to_go = 0;
FailingWrite::How manner{};
const char* struck_function = "";

template <class Function> Function* library_function(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

bool is_due() {
  if (!is_armed) {
    return false;
  }
  const int to_go = calls_to_go--;
  return to_go == 0 || (to_go < 0 && manner == FailingWrite::How::DiskFull);
}

int strike(const char* function) {
  if (manner == FailingWrite::How::Killed) {
    raise(SIGKILL);
  }
  struck_function = *struck_function == '\0' ? function : struck_function;
  errno = manner == FailingWrite::How::DiskFull ? ENOSPC : EIO;
  return -1;
}

int strike_in_write(int file, const void* bytes, std::size_t count) {
  library_function<ssize_t(int, const void*, std::size_t)>("write")(file, bytes, count / 2);
  return strike("write");
}

} // namespace

FailingWrite::FailingWrite(int call, How how) {
  calls_to_go = call;
  manner = how;
  struck_function = "";
  is_armed = true;
}

FailingWrite::~FailingWrite() { is_armed = false; }

std::string_view FailingWrite::struck() { return struck_function; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {

int mkdir(const char* path, mode_t mode) noexcept {
  return is_due() ? strike("mkdir")
                  : library_function<int(const char*, mode_t)>("mkdir")(path, mode);
}

FILE* fopen64(const char* path, const char* mode) {
  if (mode[0] == 'w' && is_due()) {
    strike("fopen");
    return nullptr;
  }
  return library_function<FILE*(const char*, const char*)>("fopen64")(path, mode);
}

ssize_t write(int file, const void* bytes, std::size_t count) {
  return file > STDERR_FILENO && is_due()
             ? strike_in_write(file, bytes, count)
             : library_function<ssize_t(int, const void*, std::size_t)>("write")(file, bytes,
                                                                                 count);
}

ssize_t writev(int file, const iovec* parts, int count) {
  return file > STDERR_FILENO && is_due()
             ? strike_in_write(file, parts[count - 1].iov_base, parts[count - 1].iov_len)
             : library_function<ssize_t(int, const iovec*, int)>("writev")(file, parts, count);
}

int fclose(FILE* file) {
  const bool was_written = __fwritable(file) != 0;
  const int result = library_function<int(FILE*)>("fclose")(file);
  return was_written && is_due() ? strike("fclose") : result;
}

int rename(const char* from, const char* to) noexcept {
  return is_due() ? strike("rename")
                  : library_function<int(const char*, const char*)>("rename")(from, to);
}

} // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

} // namespace kiln::test

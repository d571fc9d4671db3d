// NVRTC registers exit handlers in the course of a compile, so no `atexit` is sure to come before
// them. But `exit` destroys its thread's thread-locals before it runs any handler.
#include "runtime/src/support/exit_guard.hpp"

#include "ir/src/fail.hpp"

#include <pthread.h>
#include <unistd.h>

#include <atomic>

namespace kiln::detail {
namespace {

std::atomic<bool> has_exit_begun = false;
std::atomic<int> exit_guards = 0;

bool is_main_thread() { return gettid() == getpid(); }

void drop_guard() {
  --exit_guards;
  exit_guards.notify_all();
}

struct ExitWatch {
  ~ExitWatch() {
    if (!is_main_thread()) {
      return;
    }
    has_exit_begun = true;
    for (int count = 0; (count = exit_guards) > 0;) {
      exit_guards.wait(count);
    }
  }
};

[[gnu::constructor]] void watch_for_exit() {
  thread_local const ExitWatch watch;
  // A child lacks the threads that hold guards.
  pthread_atfork(nullptr, nullptr, [] { exit_guards = 0; });
}

} // namespace

// The main thread's own guards do not count, as a signal handler may exit from within one.
ExitGuard::ExitGuard() {
  if (is_main_thread()) {
    return;
  }
  ++exit_guards;
  if (has_exit_begun) {
    drop_guard();
    fail(ErrorKind::ShutDown, "cannot compile a kernel, since the process is exiting");
  }
}

bool ExitGuard::is_exiting() { return has_exit_begun; }

ExitGuard::~ExitGuard() {
  if (!is_main_thread()) {
    drop_guard();
  }
}

} // namespace kiln::detail

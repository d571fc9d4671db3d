// NVRTC registers exit handlers in the course of a compile, so no `atexit` is sure to come before
// them. But `exit` destroys its thread's thread-locals before it runs any handler.
#include "runtime/src/compile/exit_guard.hpp"

#include "ir/src/fail.hpp"

#include <unistd.h>

#include <atomic>

namespace kiln::detail {
namespace {

std::atomic<bool> is_exiting = false;
std::atomic<int> exit_guards = 0;

/// That of the process which loaded Kiln. A forked child may count guards of threads that it lacks.
const pid_t main_thread = getpid();

bool is_main_thread() { return gettid() == main_thread; }

void drop_guard() {
  --exit_guards;
  exit_guards.notify_all();
}

struct ExitWatch {
  ~ExitWatch() {
    if (!is_main_thread()) {
      return;
    }
    is_exiting = true;
    for (int count = 0; (count = exit_guards) > 0;) {
      exit_guards.wait(count);
    }
  }
};

[[gnu::constructor]] void watch_for_exit() { thread_local const ExitWatch watch; }

} // namespace

// The main thread's own guards do not count, as a signal handler may exit from within one.
ExitGuard::ExitGuard() {
  if (is_main_thread()) {
    return;
  }
  ++exit_guards;
  if (is_exiting) {
    drop_guard();
    fail(ErrorKind::ShutDown, "cannot compile a kernel, since the process is exiting");
  }
}

ExitGuard::~ExitGuard() {
  if (!is_main_thread()) {
    drop_guard();
  }
}

} // namespace kiln::detail

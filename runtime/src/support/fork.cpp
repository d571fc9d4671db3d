// A gate that threads pass to begin short work. A fork closes it, and waits until they have left.
#include "runtime/src/support/fork.hpp"

#include <pthread.h>

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

namespace kiln::detail {
namespace {

/// Each thread counts itself on one of several cache lines, so that few contend for the same.
struct alignas(64) GateCounter {
  std::atomic<int> inside = 0;
};

struct ThreadAtGate {
  ThreadSerial serial = 0;
  int delays = 0;
};

constinit std::array<GateCounter, 64> gate_counters;
constinit std::atomic<std::uint32_t> is_gate_closed = 0;
constinit std::atomic<ThreadSerial> last_thread_serial = 0;
constinit thread_local ThreadAtGate thread_at_gate;

// Only a new child writes these, while it has one thread.
constinit ThreadSerial last_serial_before_fork = 0;
constinit ThreadSerial forking_thread = 0;
constinit std::uint32_t forks_so_far = 0;

std::atomic<int>& own_gate_counter() {
  return gate_counters[this_thread_serial() % gate_counters.size()].inside;
}

/// The forking thread counts as inside, so other handlers of the fork may call Kiln.
void close_gate() {
  if (thread_at_gate.delays++ > 0) { // A signal handler forks, and others may wait for its thread.
    return;
  }
  while (is_gate_closed.exchange(1) != 0) {
    is_gate_closed.wait(1);
  }
  for (const GateCounter& counter : gate_counters) {
    while (counter.inside > 0) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

void open_gate_in_parent() {
  if (--thread_at_gate.delays == 0) {
    is_gate_closed = 0;
    is_gate_closed.notify_all();
  }
}

void open_gate_in_child() {
  forking_thread = this_thread_serial();
  last_serial_before_fork = last_thread_serial;
  ++forks_so_far;
  for (GateCounter& counter : gate_counters) { // A thread may have been about to turn back.
    counter.inside = 0;
  }
  own_gate_counter() = --thread_at_gate.delays > 0 ? 1 : 0;
  is_gate_closed = 0;
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(close_gate, open_gate_in_parent, open_gate_in_child);
}

} // namespace

void ForkDelay::begin() noexcept {
  if (thread_at_gate.delays++ > 0) {
    return;
  }
  std::atomic<int>& inside = own_gate_counter();
  for (++inside; is_gate_closed != 0; ++inside) {
    --inside;
    is_gate_closed.wait(1);
  }
}

void ForkDelay::end() noexcept {
  if (--thread_at_gate.delays == 0) {
    --own_gate_counter();
  }
}

ThreadSerial this_thread_serial() noexcept {
  ThreadSerial& serial = thread_at_gate.serial;
  while (serial == 0) {
    serial = ++last_thread_serial;
  }
  return serial;
}

bool is_left_behind(ThreadSerial thread) noexcept {
  return thread <= last_serial_before_fork && thread != forking_thread;
}

std::uint32_t fork_count() noexcept { return forks_so_far; }

} // namespace kiln::detail

// The compiler brackets the initialisation of a function's static with these calls, and a child
// would wait for ever for one that another thread had begun. The linker's --wrap sends every such
// call in the library here.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {

int __real___cxa_guard_acquire(void* guard);
void __real___cxa_guard_release(void* guard);
void __real___cxa_guard_abort(void* guard);

[[gnu::used]] int __wrap___cxa_guard_acquire(void* guard) {
  kiln::detail::ForkDelay::begin();
  const int must_initialise = __real___cxa_guard_acquire(guard);
  if (must_initialise == 0) {
    kiln::detail::ForkDelay::end();
  }
  return must_initialise;
}

[[gnu::used]] void __wrap___cxa_guard_release(void* guard) {
  __real___cxa_guard_release(guard);
  kiln::detail::ForkDelay::end();
}

[[gnu::used]] void __wrap___cxa_guard_abort(void* guard) {
  __real___cxa_guard_abort(guard);
  kiln::detail::ForkDelay::end();
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

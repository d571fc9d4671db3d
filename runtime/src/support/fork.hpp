// What lets a child of `fork` go on, whatever the parent's other threads were doing.
//
// A fork waits for short work, so the child never finds that half done. It does not wait for long
// work, such as a kernel or a user's function: the child sees that the thread doing it is gone.
#pragma once

#include <cstdint>

namespace kiln::detail {

/// While one lives on another thread, `fork` waits. So its thread must not run a user's code, take
/// a `LongMutex`, or wait for another thread that uses Kiln. They may nest.
class ForkDelay {
public:
  ForkDelay() { begin(); }
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay() { end(); }

  static void begin() noexcept;
  static void end() noexcept;
};

/// Names a thread. It is never 0, and no other thread of this process or its ancestors has had it.
using ThreadSerial = std::uint32_t;
ThreadSerial this_thread_serial() noexcept;

/// Whether a fork has left the thread behind in an ancestor of this process.
bool is_left_behind(ThreadSerial thread) noexcept;

/// How many forks lie between this process and the one that loaded Kiln.
std::uint32_t fork_count() noexcept;

} // namespace kiln::detail

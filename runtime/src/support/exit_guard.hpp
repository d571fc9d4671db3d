// Keeps the process's exit from destroying NVRTC's statics under another thread's compile.
#pragma once

namespace kiln::detail {

/// While one lives on another thread, the main thread's `exit` waits before it destroys any static.
class ExitGuard {
public:
  /// Throws `ShutDown` on another thread once that exit has begun.
  ExitGuard();
  ExitGuard(const ExitGuard&) = delete;
  ExitGuard& operator=(const ExitGuard&) = delete;
  ~ExitGuard();

  /// Whether the main thread's exit has begun.
  static bool is_exiting();
};

} // namespace kiln::detail

// NVTX ranges, by which a profiler's timeline names Kiln's work.
#pragma once

#include <kiln/ir/export.hpp>

#include <atomic>
#include <string_view>

namespace kiln {

/// Lasts as long as the object, in the domain "kiln". With no profiler, it costs a branch.
class KILN_API ProfileRange {
public:
  explicit ProfileRange(std::string_view name) : ProfileRange({}, name) {}
  /// As in "compile gelu".
  ProfileRange(std::string_view action, std::string_view subject) {
    if (is_profiled()) {
      push(action, subject);
    }
  }
  ProfileRange(const ProfileRange&) = delete;
  ProfileRange& operator=(const ProfileRange&) = delete;
  ~ProfileRange() {
    if (is_profiled()) {
      pop();
    }
  }

private:
  // This has no function's static, which a forked child could find half made.
  static bool is_profiled() {
    return may_be_profiled.load(std::memory_order_relaxed) && find_profiler();
  }
  static bool find_profiler();
  static void push(std::string_view action, std::string_view subject);
  static void pop();

  static std::atomic<bool> may_be_profiled;
};

} // namespace kiln

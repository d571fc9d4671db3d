// NVTX ranges, by which a profiler's timeline names Kiln's work.
#pragma once

#include <string_view>

namespace kiln::detail {

/// Lasts as long as the object, in the domain "kiln". With no profiler, it costs a branch.
class Range {
public:
  explicit Range(std::string_view name) : Range({}, name) {}
  /// As in "compile gelu".
  Range(std::string_view action, std::string_view subject) {
    if (is_profiled()) {
      push(action, subject);
    }
  }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() {
    if (is_profiled()) {
      pop();
    }
  }

private:
  static bool is_profiled() {
    static const bool has_profiler = find_profiler();
    return has_profiler;
  }
  static bool find_profiler();
  static void push(std::string_view action, std::string_view subject);
  static void pop();
};

} // namespace kiln::detail

// NVTX ranges, by which a profiler's timeline names Kiln's work.
#pragma once

#include <kiln/ir/export.hpp>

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
  static bool is_profiled() {
    static const bool has_profiler = find_profiler();
    return has_profiler;
  }
  static bool find_profiler();
  static void push(std::string_view action, std::string_view subject);
  static void pop();
};

} // namespace kiln

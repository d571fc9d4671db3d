// A library with NVRTC's functions, which passes each call on unless a test says otherwise.
#pragma once

#include <atomic>
#include <functional>
#include <string_view>

namespace kiln::test {

struct StandInNvrtc {
  /// Called first in each function that can fail, on the caller's thread. If it gives true, the
  /// call fails. The source is empty for a function that takes no program.
  std::function<bool(std::string_view function, std::string_view source)> fails{};
  /// Whether a compile takes no time, and gives the source as both its PTX and its cubin.
  bool is_hollow = false;

  std::atomic<int> compiles = 0;
  std::atomic<int> live_programs = 0;
};

[[gnu::visibility("default")]] StandInNvrtc& stand_in_nvrtc();

} // namespace kiln::test

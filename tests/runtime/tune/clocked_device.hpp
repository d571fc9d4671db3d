// The simulator with a clock that tests control, so that the autotuner takes it for a GPU.
#pragma once

#include <kiln/runtime/device.hpp>

#include <cstdint>
#include <functional>

namespace kiln::test {

/// The made-up machine behind a clocked device.
struct Machine {
  struct Launch {
    std::string kernel;
    /// Of its first tensor.
    std::uintptr_t address;
  };

  std::string identity = "a GPU and its compiler";
  std::size_t cache_bytes = 0;
  /// Allocations fail beyond this many bytes in use.
  std::size_t capacity = std::size_t{1} << 30;
  /// Whether a kernel needs its binary, as on a GPU. The simulator runs it all the same.
  bool compiles = false;
  /// By default, the number that a kernel's name starts with, or 1.
  std::function<double(const Launch&)> microseconds_of{};

  /// Every launch that has run.
  std::vector<Launch> launches{};
  double clock_microseconds = 0;
};

Device open_clocked(const std::shared_ptr<Machine>& machine, const DeviceOptions& options);

} // namespace kiln::test

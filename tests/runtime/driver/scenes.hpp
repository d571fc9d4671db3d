// Small workloads that between them reach every call of the driver.
#pragma once

#include "tests/runtime/driver/host.hpp"

#include <kiln/runtime/device.hpp>

#include <span>

namespace kiln::test {

/// It throws `std::logic_error` for a wrong result. Those of kernels count only on a real GPU.
struct Scene {
  const char* name;
  void (*play)(const Device& device, Host& host);
  /// Whether its device takes its memory from the host.
  bool has_allocator = false;
};

std::span<const Scene> scenes();

} // namespace kiln::test

// What the lessons share: inputs in any dtype, and a `main` that reports their checks.
#pragma once

#include <kiln/kiln.hpp>
#include <kiln/testing.hpp>

#include <iostream>
#include <random>

namespace lesson {

/// Numbers from -1 to 1 that `dtype` holds exactly.
inline std::vector<double> random_values(std::int64_t count, kiln::StorageType dtype) {
  static std::mt19937 engine;
  std::vector<double> values(count);
  for (double& value : values) {
    value = kiln::Scalar(std::uniform_real_distribution(-1.0, 1.0)(engine), dtype).as<double>();
  }
  return values;
}

/// Prints the verdict, and gives whether it holds.
inline bool expect(std::string_view subject, const kiln::testing::Verdict& verdict) {
  std::cout << subject << ": " << verdict << '\n';
  return static_cast<bool>(verdict);
}

/// Runs a lesson on `KILN_DEVICE`, else the GPU, else the cpu, and gives the exit status.
inline int run(bool (*passes)(const kiln::Stream&)) {
  try {
    const kiln::Device device = kiln::Device::open();
    std::cout << "on " << device.name() << '\n';
    return passes(device.stream()) ? 0 : 1;
  } catch (const kiln::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

} // namespace lesson

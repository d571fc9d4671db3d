// What the lessons share: inputs in any dtype, and a `main` that reports their checks.
#pragma once

#include <kiln/kiln.hpp>
#include <kiln/testing.hpp>

#include <iostream>
#include <numeric>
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

/// Prints whether a tensor is close to these numbers, and gives that.
inline bool expect_close(const kiln::Stream& stream, const kiln::Tensor& tensor,
                         const std::vector<double>& expected, kiln::testing::Tolerance tolerance) {
  return expect(std::string(name_of(tensor.dtype())) + ' ' + to_string(tensor.shape()),
                kiln::testing::all_close(stream, kiln::ops::cast(stream, tensor, kiln::f64),
                                         stream.upload(expected, tensor.shape()), tolerance));
}

/// The product of `a` and the transpose of `b`, whose rows both have `k` numbers.
inline std::vector<double> product(const std::vector<double>& a, const std::vector<double>& b,
                                   std::int64_t k) {
  std::vector<double> result;
  for (auto row = a.begin(); row != a.end(); row += k) {
    for (auto column = b.begin(); column != b.end(); column += k) {
      result.push_back(std::inner_product(row, row + k, column, 0.0));
    }
  }
  return result;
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

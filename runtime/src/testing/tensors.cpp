// Compares tensors on the host.
#include "runtime/src/memory/layout.hpp"

#include <kiln/ir/scalar.hpp>
#include <kiln/testing.hpp>

#include <fmt/core.h>

#include <cmath>

namespace kiln::testing {
namespace {

constexpr std::int64_t most_listed_elements = 5;

/// A tensor's elements, in row-major order.
class Elements {
public:
  Elements(const Stream& stream, const Tensor& tensor)
      : dtype_(tensor.dtype()), bytes_(tensor.size() * size_of(dtype_)) {
    stream.download(tensor, bytes_);
  }

  Scalar operator[](std::int64_t position) const {
    return Scalar::read(&bytes_[position * size_of(dtype_)], dtype_);
  }

private:
  StorageType dtype_;
  std::vector<std::byte> bytes_;
};

/// A double would not hold every 64-bit integer.
long double exact_value(Scalar value) {
  if (kind_of(value.dtype()) == Kind::Float) {
    return value.as<double>();
  }
  return has_sign(value.dtype()) ? static_cast<long double>(value.as<std::int64_t>())
                                 : static_cast<long double>(value.bits());
}

bool is_close(long double actual, long double expected, Tolerance tolerance) {
  if (!std::isfinite(expected) || !std::isfinite(actual)) {
    return actual == expected || (std::isnan(actual) && std::isnan(expected));
  }
  return std::abs(actual - expected) <=
         tolerance.absolute + (tolerance.relative * std::abs(expected));
}

Dims coordinates_of(std::int64_t position, Dims shape) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    const std::int64_t extent = shape[axis];
    shape[axis] = position % extent;
    position /= extent;
  }
  return shape;
}

} // namespace

Verdict all_close(const Stream& stream, const Tensor& actual, const Tensor& expected,
                  Tolerance tolerance) {
  if (actual.shape() != expected.shape()) {
    return {fmt::format("the shape is {}, not {}", to_string(actual.shape()),
                        to_string(expected.shape()))};
  }
  const Elements given(stream, actual);
  const Elements wanted(stream, expected);
  std::int64_t wrong = 0;
  std::string listed;
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    if (!is_close(exact_value(given[i]), exact_value(wanted[i]), tolerance) &&
        ++wrong <= most_listed_elements) {
      listed += fmt::format("\n  {} is {}, not {}", to_string(coordinates_of(i, actual.shape())),
                            to_string(given[i]), to_string(wanted[i]));
    }
  }
  if (wrong == 0) {
    return {};
  }
  return {fmt::format("{} of the {} elements of {} differ by more than {} + {} * |expected|:{}",
                      wrong, actual.size(), describe(actual), tolerance.absolute,
                      tolerance.relative, listed)};
}

} // namespace kiln::testing

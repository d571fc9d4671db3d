// What the tests of operations on rows share: a plain loop over the rows of an array, and inputs.
#pragma once

#include "tests/support/fixtures.hpp"

namespace kiln::test {

/// `values` has that shape, in row-major order. Each row along the axis becomes `function(row)`.
template <class Function>
Values by_row(Values values, const Dims& shape, int axis, const Function& function) {
  const std::int64_t length = shape[axis];
  std::int64_t step = 1;
  for (int inner = (axis < 0 ? axis + shape.size() : axis) + 1; inner < shape.size(); ++inner) {
    step *= shape[inner];
  }
  for (std::int64_t index = 0; index * length < std::ssize(values); ++index) {
    const std::int64_t first = (index / step * step * length) + (index % step);
    const Values row =
        function(tabulate(length, [&](auto i) { return values[first + (i * step)]; }));
    for (std::int64_t i = 0; i < length; ++i) {
      values[first + (i * step)] = row[i];
    }
  }
  return values;
}

/// Multiples of `unit`, from -64 to 66 of them, in an order that no row's length repeats.
inline Tensor scattered(const Stream& stream, StorageType dtype, const Dims& shape, double unit) {
  std::vector<double> values(static_cast<std::size_t>(stream.empty(dtype, shape).size()));
  for (std::uint64_t i = 0; i < values.size(); ++i) {
    values[i] = (static_cast<double>(((i + 1) * 2654435761U >> 7U) % 131) - 64) * unit;
  }
  return stream.upload_as(values, dtype, shape);
}

/// The plan that an operation of the registry would take.
inline std::string plan_of(const Device& device, std::string_view operation,
                           const std::vector<Tensor>& operands, const ops::Choices& choices = {}) {
  return ops::find_operation(operation).describe(device, operands, choices);
}

} // namespace kiln::test

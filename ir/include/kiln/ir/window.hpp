// The geometry of a filter that slides over a tensor.
#pragma once

#include <cstdint>

namespace kiln {

/// How a filter's window moves along one spatial axis. All are compile-time constants. At output
/// position p, tap t of the filter sees the input at p * stride + t * dilation - padding_before.
struct WindowAxis {
  std::int64_t filter = 1;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t padding_before = 0;
  std::int64_t padding_after = 0;

  friend bool operator==(const WindowAxis&, const WindowAxis&) = default;
};

} // namespace kiln

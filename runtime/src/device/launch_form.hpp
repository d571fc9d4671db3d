// What an expansion may know about a launch, beyond its arguments' types.
#pragma once

#include "runtime/src/device/launch.hpp"

#include <kiln/runtime/inline_vector.hpp>

namespace kiln::detail {

/// It is part of a variant's key only for a kernel that reads it, as one with tiles does.
struct LaunchForm {
  struct TensorForm {
    /// What `widest_vector` gives.
    std::uint8_t lanes;
    bool has_dense_rows = false;
    /// Whether TMA can load it.
    bool is_mappable = false;
    /// Whether it may share elements with another tensor, and one of the two is written.
    bool is_aliased = false;
  };

  /// `spaces` are by tensor.
  LaunchForm(const Request& request, std::span<const ir::Space> spaces);

  InlineVector<TensorForm, 16> tensors;
  /// Whether the cubes lie along x alone, and make whole pairs.
  bool has_even_cubes;
  /// Whether the largest cubes would have more units than a 32-bit index can number.
  bool has_many_cubes;
};

} // namespace kiln::detail

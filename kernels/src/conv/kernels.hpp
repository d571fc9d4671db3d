// The kernels of a convolution as a product of matrices. Their tensors have their channels last.
#pragma once

#include "kernels/src/conv/geometry.hpp"
#include "kernels/src/matmul/kernels.hpp"

namespace kiln::detail::conv {

using matmul::Epilogue;
using matmul::Schedule;
using matmul::Tiling;

/// The matmul's kernel, whose first factor comes by im2col loads. The steps go through the
/// taps, and then on to the next channels. `weights` is as `weights_by_tap` gives it, `outputs` has
/// the result's spatial extents, and `group_pitch` counts a group's pieces of 16 bytes in `x`.
void im2col_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const std::vector<Divisor>& outputs, Int group_pitch,
                   const Tiling& tiling, const Window& window);

/// A window along one axis, at run time.
struct Slide {
  Int stride;
  Int dilation;
  Int padding;
};

/// How a row and a k lead to an element.
struct Gathering {
  /// The result's spatial extents.
  std::vector<Divisor> outputs;
  /// The extents of the weights, but for their first two.
  std::vector<Divisor> inner_k;
  std::vector<Slide> slides;
  Int pixels;
  Int depth;
  Int group_outputs;
};

/// The matmul's kernel, whose units gather both factors. k counts the channels of a tap, and then
/// the taps, with no gaps.
void gather_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const Gathering& gathering, const Tiling& tiling);

/// The pixels, along the result's last spatial axis, whose windows reach no padding there.
struct ClearPixels {
  Int begin;
  Int end;
  /// The input's elements from one's window to the next one's.
  Int step;
};

/// How a row and a k lead to a run: elements of the input that are next to each other in k, and lie
/// along its last axis. A run is a group's channels of one tap. Or, where the last spatial axis has
/// been merged into the channels, it is those of a whole row of taps.
struct Runs {
  /// The result's spatial extents.
  std::vector<Divisor> outputs;
  /// The filter's extents, but for its first, and the window, along the axes that the input has.
  std::vector<Divisor> inner_taps;
  std::vector<Slide> slides;
  Divisor length;
  /// How far a run moves from one group to the next, or if merged from one pixel to the next, and
  /// how far the first starts before the input.
  Int step;
  Int padding;
  Int pixels;
  ClearPixels clear;
};

/// The CPU's routine. `weights` is [groups, outputs, k].
void panels_kernel(Scope& s, In<Number> x, In<Number> weights, const Epilogue& epilogue,
                   const Schedule& schedule, const Runs& runs, const Tiling& tiling);

} // namespace kiln::detail::conv

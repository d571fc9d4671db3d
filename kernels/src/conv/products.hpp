// The routines in which a convolution is a product of matrices. Each gives one of the matmul's
// kernels its two factors.
#pragma once

#include "kernels/src/conv/plan.hpp"
#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/launch.hpp"

namespace kiln::detail::conv {

using matmul::Epilogue;
using matmul::Schedule;
using matmul::Tiling;
using matmul::Work;

/// What `launch_product` gives each of them, with the problem as its kernel takes it.
struct ProductLaunch {
  const Stream& stream;
  const Grid& grid;
  const Plan& plan;
  const Problem& problem;
  const matmul::EpilogueArgument& epilogue;
  const Parameter<Schedule>::Argument& schedule;
};

void launch_im2col(const ProductLaunch& launch);
void launch_gather(const ProductLaunch& launch);
void launch_panels(const ProductLaunch& launch);

/// A window along one axis, at run time.
struct Slide {
  Int stride;
  Int dilation;
  Int padding;
};

ArgumentFor<std::vector<Slide>> slides_of(std::span<const WindowAxis> window);

/// The elements of `x` before what a tap sees for a pixel, along the axes that have slides. The
/// pixel's first coordinate is its image.
GuardedOffset locate_tap(const In<Number>& x, std::span<const Slide> slides,
                         std::span<const Int> pixel, std::span<const Int> tap, const Bool& is_real);

/// The extents from an axis to before another, or else the spatial ones. A Divisor is never 0.
std::vector<Divisor::Argument> divisors(const Dims& shape, int first = 1, int stop = -1);

} // namespace kiln::detail::conv

// The result cut into patches of pixels, for the routines that are no product of matrices.
// Their problems have three spatial axes, and their epilogues one batch.
#pragma once

#include "kernels/src/conv/problem.hpp"

#include <kiln/runtime/grid.hpp>

namespace kiln::detail::conv {

/// The units in a cube of any but `channels`.
inline constexpr int patch_units = 256;

/// The constants that these routines share.
struct PatchShape {
  int height = 1;
  int width = 1;
  /// The output channels of each cube.
  int channels = 0;
  /// The cubes that are to share a multiprocessor.
  int residency = 1;
  /// The units of a cube, and the patches that it takes at a time.
  int units = patch_units;
  int at_once = 1;
};

/// How the result is cut into patches, as run-time arguments.
struct Patches {
  Int count;
  /// Each image's depth, and the patches down and across.
  std::vector<Divisor> extents;
  Int output_height;
  Int output_width;
  /// The slices into which the cubes cut the channels.
  Divisor slices;
  Divisor group_outputs;
};

/// The signature of these routines' kernels.
template <class Tiling>
using PatchKernel = void(Scope&, In<Number> x, In<Number> weights, const matmul::Epilogue&,
                         const Patches&, const Tiling&, const Window&);

/// The cubes stay, so that each stages its weights once.
std::pair<Grid, Parameter<Patches>::Argument>
patches_for(const Target& target, const Problem& problem, const PatchShape& shape);

/// One patch.
class Patch {
public:
  Patch(const Patches& patches, const PatchShape& shape, const Int& number)
      : patches_(patches), shape_(shape), place_(unravel(number, patches.extents)) {}

  [[nodiscard]] const Int& image() const { return place_[0]; }
  /// Where its first pixel's first tap lies in the input, along a spatial axis.
  [[nodiscard]] Int origin(const Window& window, int axis) const;
  /// How many of its pixels across are inside the result.
  [[nodiscard]] Int width_inside() const {
    return min(patches_.output_width - (place_[3] * shape_.width), shape_.width);
  }
  /// The epilogue's row for one of its pixels, or if that is outside, for none.
  [[nodiscard]] Int row(const Int& down, const Int& across,
                        const matmul::TileEpilogue& finisher) const;

private:
  const Patches& patches_;
  const PatchShape& shape_;
  std::vector<Int> place_;
};

/// The elements that a coordinate along a spatial axis puts before a pixel of the input.
GuardedOffset offset_along(const In<Number>& x, int axis, const Int& coordinate);

/// The elements before a tap of the weights.
Int tap_offset(const In<Number>& weights, const Window& window, const Int& tap);

/// The cube's first channel.
Int first_channel(Scope& s, const Patches& patches, const PatchShape& shape);

/// For those channels and all the rows. It starts to load the bias.
matmul::TileEpilogue slice_epilogue(Scope& s, const matmul::Epilogue& epilogue,
                                    const Patches& patches, const PatchShape& shape);

} // namespace kiln::detail::conv

// Patches go across an image, then down it, so that those in progress share their input in L2.
#include "kernels/src/conv/patches.hpp"

namespace kiln::detail::conv {

std::pair<Grid, Parameter<Patches>::Argument>
patches_for(const Target& target, const Problem& problem, const PatchShape& shape) {
  const Dims& result = problem.result.out.shape();
  const std::int64_t down = ceil_div(result[2], shape.height);
  const std::int64_t across = ceil_div(result[3], shape.width);
  const std::int64_t count = result[0] * result[1] * down * across;
  const std::int64_t slices = ceil_div(result[4], shape.channels);
  const std::int64_t resident = std::int64_t{target.multiprocessors} * shape.residency;
  const std::int64_t per_slice =
      std::clamp<std::int64_t>(resident / slices, 1, ceil_div(count, shape.at_once));
  return {Grid{slices * per_slice, shape.units},
          {as_index(count),
           {result[1], down, across},
           as_index(result[2]),
           as_index(result[3]),
           slices,
           problem.group_outputs()}};
}

Int Patch::origin(const Window& window, int axis) const {
  const int outputs = std::array{1, shape_.height, shape_.width}.at(axis);
  return (place_[axis + 1] * (outputs * window[axis].stride)) - window[axis].padding_before;
}

Int Patch::row(const Int& down, const Int& across, const matmul::TileEpilogue& finisher) const {
  const Int plane = (place_[0] * patches_.extents[0].get()) + place_[1];
  const Int y = (place_[2] * shape_.height) + down;
  const Int x = (place_[3] * shape_.width) + across;
  return select((y < patches_.output_height) & (x < patches_.output_width),
                (((plane * patches_.output_height) + y) * patches_.output_width) + x,
                finisher.rows());
}

GuardedOffset offset_along(const In<Number>& x, int axis, const Int& coordinate) {
  const Bool is_inside = (coordinate >= 0) & (coordinate < x.shape(axis + 1));
  return {select(is_inside, coordinate, 0) * x.stride(axis + 1), is_inside};
}

Int tap_offset(const In<Number>& weights, const Window& window, const Int& tap) {
  const Int line = tap / window[2].filter;
  return (line / window[1].filter * weights.stride(1)) +
         (line % window[1].filter * weights.stride(2)) +
         (tap % window[2].filter * weights.stride(3));
}

Int first_channel(Scope& s, const Patches& patches, const PatchShape& shape) {
  return s.cube_pos() % patches.slices * shape.channels;
}

matmul::TileEpilogue slice_epilogue(Scope& s, const matmul::Epilogue& epilogue,
                                    const Patches& patches, const PatchShape& shape) {
  const Int zero = s.constant(0, index_type);
  return {s,
          epilogue,
          {zero, zero, zero, first_channel(s, patches, shape), zero, zero},
          {std::int64_t{shape.height} * shape.width, shape.channels}};
}

} // namespace kiln::detail::conv

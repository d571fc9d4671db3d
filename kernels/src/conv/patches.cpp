// Cuts the result into patches, and launches the routines that take those. Patches go across an
// image, then down it, so that those in progress share their input in L2.
#include "kernels/src/conv/plan.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::detail::conv {
namespace {

template <void (*Expand)(const PatchCube&)>
void patch_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                  const Patches& patches, const PatchTiling& tiling, const Window& window) {
  if (Expand != expand_channels) { // That one is only for the CPU.
    s.set_residency(tiling.residency);
    await_previous_launch(s);
    allow_next_launch(s);
  }
  Expand({s, x, weights, epilogue, patches, tiling, window});
}

} // namespace

TileEpilogue PatchCube::slice_epilogue() const {
  const Int zero = s.constant(0, index_type);
  const matmul::Work slice{zero, zero, zero, first_channel(), zero, zero};
  return {s, epilogue, slice, {std::int64_t{tiling.height} * tiling.width, tiling.channels}};
}

GuardedOffset PatchCube::offset_along(int axis, const Int& coordinate) const {
  const Bool is_inside = (coordinate >= 0) & (coordinate < x.shape(axis + 1));
  return {select(is_inside, coordinate, 0) * x.stride(axis + 1), is_inside};
}

Int PatchCube::tap_offset(const Int& tap) const {
  const Int line = tap / window[2].filter;
  return (line / window[1].filter * weights.stride(1)) +
         (line % window[1].filter * weights.stride(2)) +
         (tap % window[2].filter * weights.stride(3));
}

Int Patch::origin(int axis) const {
  const int outputs = std::array{1, cube_.tiling.height, cube_.tiling.width}.at(axis);
  const WindowAxis& filter = cube_.window[axis];
  return (place_[axis + 1] * (outputs * filter.stride)) - filter.padding_before;
}

Int Patch::row(const Int& down, const Int& across, const TileEpilogue& finisher) const {
  const Patches& patches = cube_.patches;
  const Int plane = (place_[0] * patches.extents[0].get()) + place_[1];
  const Int y = (place_[2] * cube_.tiling.height) + down;
  const Int x = (place_[3] * cube_.tiling.width) + across;
  return select((y < patches.output_height) & (x < patches.output_width),
                (((plane * patches.output_height) + y) * patches.output_width) + x,
                finisher.rows());
}

TapsByDistance taps_by_distance(const WindowAxis& along, int outputs, std::int64_t taps) {
  TapsByDistance uses;
  for (int output = 0; output < outputs; ++output) {
    for (int tap = 0; tap < taps; ++tap) {
      uses[(output * along.stride) + (tap * along.dilation)].emplace_back(output, tap);
    }
  }
  return uses;
}

void launch_on_patches(const Stream& stream, const Plan& plan, const Problem& problem,
                       const matmul::EpilogueSpec& spec) {
  const auto named = [](const char* name, auto* function) {
    return Kernel(name, function,
                  library_options({"x", "weights", "epilogue", "patches", "tiling", "window"}));
  };
  static const auto& kernels =
      *new std::array{named("conv_stem", patch_kernel<expand_stem>),
                      named("conv_direct", patch_kernel<expand_direct>),
                      named("conv_channels", patch_kernel<expand_channels>),
                      named("conv_groups", patch_kernel<expand_groups>)};
  const PatchTiling& tiling = plan.patch;
  const Dims& shape = problem.result.out.shape();
  const std::int64_t down = ceil_div(shape[2], tiling.height);
  const std::int64_t across = ceil_div(shape[3], tiling.width);
  const std::int64_t count = shape[0] * shape[1] * down * across;
  const std::int64_t slices = ceil_div(shape[4], tiling.channels);
  // The cubes stay, so that each stages its weights once.
  const std::int64_t resident =
      std::int64_t{stream.device().target().multiprocessors} * tiling.residency;
  const std::int64_t per_slice =
      std::clamp<std::int64_t>(resident / slices, 1, ceil_div(count, tiling.at_once));
  const Parameter<Patches>::Argument patches{
      as_index(count), {shape[1], down, across}, as_index(shape[2]), as_index(shape[3]),
      slices,          problem.group_outputs()};
  const matmul::Destination result = problem.merged(1);
  const auto launch = [&](int input_lanes, int weight_lanes, int run) {
    kernels.at(static_cast<int>(plan.routine) - static_cast<int>(Routine::Stem))
        .launch(stream, Grid{slices * per_slice, tiling.units}, problem.x.vectorized(input_lanes),
                problem.weights.vectorized(weight_lanes), result.epilogue(spec, run), patches,
                tiling, problem.window);
  };
  switch (plan.routine) {
  case Routine::Stem: return launch(1, 1, result.traded_run());
  case Routine::Direct:
    return launch(tiling.direct.input_lanes, 1,
                  std::min(tiling.direct.lanes, matmul::lanes_in_piece(result.out.dtype())));
  case Routine::Groups:
    return launch(group_lanes, allows_vector(problem.weights, group_lanes) ? group_lanes : 1, 2);
  default: return launch(1, 1, 1);
  }
}

} // namespace kiln::detail::conv

// A call is up to four kernels: a repacking of each factor, the product, and the sum of the splits.
#include "kernels/src/matmul/launch.hpp"

#include "kernels/src/matmul/kernels.hpp"
#include "kernels/src/matmul/launch.hpp"

#include <kiln/frontend/barriers.hpp>

namespace kiln::detail::matmul {
namespace {

/// The units in a cube of the kernels that repack and that add up splits.
constexpr int helper_units = 128;

const Kernel<ProductKernel>& kernel_of(Routine routine) {
  const auto named = [](const char* name, ProductKernel* function) {
    return Kernel<ProductKernel>(name, function,
                                 library_options({"a", "b", "epilogue", "schedule", "tiling"}));
  };
  static const auto& kernels =
      *new std::array{named("matmul_wgmma", tiles_kernel),   named("matmul_tma_mma", tiles_kernel),
                      named("matmul_tma_fma", tiles_kernel), named("matmul_mma", tiles_kernel),
                      named("matmul_fma", tiles_kernel),     named("matmul_thin", thin_kernel),
                      named("matmul_panels", panels_kernel), named("matmul_dots", dots_kernel)};
  return kernels.at(static_cast<std::size_t>(routine));
}

/// A copy whose rows start at whole lines of the cache, unless they are short. What is broadcast
/// is copied once.
Tensor repacked(const Stream& stream, const Tensor& factor) {
  const std::int64_t lanes = lanes_in_piece(factor.dtype());
  Dims shape = factor.shape();
  shape[-1] = round_up(shape[-1], shape[-1] > 64 * lanes ? 8 * lanes : lanes);
  return pack(stream, without_repeats(factor, 2), 1, shape[-1]).broadcast_to(shape);
}

Parameter<StoredFactor>::Argument stored(const Tensor& factor, const LoadMode& load_mode) {
  return {(load_mode.order == MatrixOrder::RowMajor ? factor : swapped(factor))
              .vectorized(load_mode.lanes),
          load_mode.order};
}

/// The longest run that the plan's units can store at once.
int longest_run(const Plan& plan, const Destination& destination) {
  if (plan.routine == Routine::Panels || plan.routine == Routine::Dots) {
    return 1; // A CPU stores pairs at any alignment.
  }
  // Tiles choose their own vectors.
  return plan.routine != Routine::Thin && plan.splits == 1 && destination.row_axes == 1 ? 1 : 2;
}

/// Adds the splits' partial sums in order. They are [splits * batches, m, n], in vectors of 16
/// bytes. Its cube has a unit for each vector of a tile.
void finish_kernel(Scope& s, In<Number> partials, const Epilogue& epilogue,
                   const Schedule& schedule, const Tiling& tiling, Int splits) {
  constexpr int loads_in_flight = 8;
  const int lanes = partials.vector_size();
  const Int row = s.unit_pos() / (tiling.n / lanes);
  const Int column = s.unit_pos() % (tiling.n / lanes) * lanes;
  const Int per_split = partials.len() / splits;
  await_previous_launch(s);
  allow_next_launch(s);
  for_each_work(s, schedule, tiling, [&](const Work& work) {
    const TileEpilogue finisher(s, epilogue, work, {tiling.m, tiling.n});
    const Int first = Matrix(partials, work.batch).nearest(work.top + row, work.left + column);
    Var total = s.constant(0, partials.dtype(), lanes);
    for (const Int split : s.range(splits).unroll(loads_in_flight)) {
      total = add_wrapping(total, partials[first + (split * per_split)]);
    }
    if (finisher.has_stages()) {
      s.barrier();
      finisher.fill_stages();
      s.barrier();
    }
    finisher.write(total, row, column);
  });
}

void add_up_splits(const Stream& stream, const Tensor& partials, const Extents& extents,
                   const EpilogueArgument& epilogue) {
  static const auto& kernel =
      *new Kernel("matmul_finish", finish_kernel,
                  library_options({"partials", "epilogue", "schedule", "tiling", "splits"}));
  const Tiling tiling{.m = helper_units / 32,
                      .n = 32 * partials.vector_size(),
                      .k = 1}; // A plane takes part of one row.
  kernel.launch(stream, grid_over(stream, tile_count(extents, tiling) * helper_units), partials,
                epilogue, schedule_for(extents, tiling, 1), tiling,
                as_index(partials.shape()[0] / extents.batches));
}

} // namespace

Grid grid_over(const Stream& stream, std::int64_t count) {
  const std::int64_t most = stream.device().target().max_cubes.x / helper_units / 2;
  return {std::min(ceil_div(count, helper_units), most), helper_units};
}

void launch_product(const Stream& stream, const Plan& plan, const Extents& extents,
                    StorageType dtype, const Destination& destination, const EpilogueSpec& spec,
                    ProductLauncher multiply) {
  const StorageType sums = sum_dtype(dtype);
  const Grid grid = grid_of(stream.device().target(), plan, extents, dtype);
  const auto schedule = schedule_for(extents, plan.tiling, plan.splits);
  const MatrixOrder order =
      plan.tiling.is_swapped() ? MatrixOrder::ColumnMajor : MatrixOrder::RowMajor;
  const EpilogueArgument whole = destination.epilogue(
      spec, plan.is_general ? std::nullopt : std::optional(longest_run(plan, destination)),
      plan.splits == 1 ? order : MatrixOrder::RowMajor);
  if (plan.splits == 1) {
    return multiply(grid, whole, schedule);
  }
  // Its rows end at 16 bytes, for TMA.
  const Tensor partials =
      stream.empty(sums, {plan.splits * extents.batches, extents.m, round_up(extents.n, 4)});
  multiply(grid, plain_epilogue(partials.vectorized(plan.has_ring() ? 1 : 2), order), schedule);
  add_up_splits(stream, partials.vectorized(lanes_in_piece(sums)), extents, whole);
}

void launch_plan(const Stream& stream, const Plan& plan, const Problem& problem,
                 const EpilogueSpec& spec) {
  const std::int64_t k = problem.extents().k; // A copy may be longer.
  const auto launch = [&](const Plan& own, const Problem& part) {
    Extents extents = part.extents();
    extents.k = k;
    launch_product(stream, own, extents, part.a.dtype(), part, spec,
                   [&](const Grid& grid, const EpilogueArgument& epilogue, const auto& schedule) {
                     kernel_of(own.routine)
                         .launch(stream, grid, stored(part.a, own.a), stored(part.b, own.b),
                                 epilogue, schedule, own.tiling);
                   });
  };
  Problem packed = problem;
  packed.a = plan.a.is_repacked ? repacked(stream, problem.a) : problem.a;
  packed.b = plan.b.is_repacked ? repacked(stream, problem.b) : problem.b;
  if (!plan.cut) {
    return launch(plan, packed);
  }
  const auto& [side, at, rest] = *plan.cut;
  launch(plan, packed.sliced(side, 0, at));
  launch(*rest, packed.sliced(side, at, problem.out.shape(side == Side::Left ? -2 : -1)));
}

} // namespace kiln::detail::matmul

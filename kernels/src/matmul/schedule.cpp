// Finds a cube's tiles, and the addresses of their elements.
#include "kernels/src/matmul/schedule.hpp"

namespace kiln::detail::matmul {
namespace {

/// In tiles of clusters. With 2,048 rows, a wave of an H100's largest tiles is about square.
int band_height(const Tiling& tiling) { return 16 / tiling.cluster; }

/// Tiles go down a band before they go across, so that those in progress share their operands in
/// L2.
Work work_at(Scope& s, const Schedule& schedule, const Tiling& tiling, const Int& i) {
  const Int output_batch = i / schedule.tiles;
  const Int tile = i - (output_batch * schedule.tiles.get());
  const Int band = tile / schedule.band_tiles;
  const Int in_band = tile - (band * schedule.band_tiles.get());
  const Bool is_whole = band < schedule.whole_bands;
  const Int column =
      select(is_whole, quotient(in_band, band_height(tiling)), in_band / schedule.last_height);
  const Int down =
      in_band - (column * select(is_whole, band_height(tiling), schedule.last_height.get()));
  const Int row = (((band * band_height(tiling)) + down) * tiling.cluster) +
                  (s.cube_pos(Axis::X) % tiling.cluster);
  const Int first_step = output_batch / schedule.batches * schedule.steps_per_split;
  return {.batch = output_batch % schedule.batches,
          .output_batch = output_batch,
          .top = row * tiling.m,
          .left = column * tiling.n,
          .first_k = first_step * tiling.k,
          .steps = min(schedule.steps - first_step, schedule.steps_per_split)};
}

} // namespace

std::int64_t tile_count(const Extents& extents, const Tiling& tiling) {
  return extents.batches * ceil_div(extents.m, std::int64_t{tiling.m} * tiling.cluster) *
         ceil_div(extents.n, tiling.n);
}

Parameter<Schedule>::Argument schedule_for(const Extents& extents, const Tiling& tiling,
                                           std::int64_t splits) {
  const std::int64_t down = ceil_div(extents.m, std::int64_t{tiling.m} * tiling.cluster);
  const std::int64_t across = ceil_div(extents.n, tiling.n);
  const std::int64_t steps = ceil_div(extents.k, tiling.k);
  return {as_index(tile_count(extents, tiling) * splits),
          down * across,
          band_height(tiling) * across,
          as_index(down / band_height(tiling)),
          std::max<std::int64_t>(down % band_height(tiling), 1),
          extents.batches,
          as_index(steps),
          as_index(ceil_div(steps, splits))};
}

void for_each_work(Scope& s, const Schedule& schedule, const Tiling& tiling,
                   const std::function<void(const Work&)>& visit) {
  const Int first = s.cube_pos(Axis::X) / tiling.cluster;
  if (!tiling.is_persistent) {
    return visit(work_at(s, schedule, tiling, first));
  }
  for (const Int i :
       s.range(first, schedule.count, s.cube_count(Axis::X) / tiling.cluster).unroll(1)) {
    visit(work_at(s, schedule, tiling, i));
  }
}

std::vector<Int> batch_coordinates(const Buffer<Number>& tensor, const Int& batch,
                                   int matrix_axes) {
  std::vector<Int> rests{batch};
  std::vector<Int> inner_first;
  for (int axis = tensor.rank() - matrix_axes - 1; axis > 0; --axis) {
    inner_first.push_back(rests.back() % tensor.shape(axis));
    rests.push_back(rests.back() / tensor.shape(axis));
  }
  inner_first.push_back(rests.back());
  return {inner_first.rbegin(), inner_first.rend()};
}

Int offset_of(const Buffer<Number>& tensor, std::span<const Int> coordinates, int first_axis,
              const std::optional<Int>& start) {
  const Int term = coordinates.front() * tensor.stride(first_axis);
  const Int sum = start ? *start + term : term;
  return coordinates.size() == 1 ? sum
                                 : offset_of(tensor, coordinates.subspan(1), first_axis + 1, sum);
}

Int Matrix::rows() const {
  std::vector<Int> products{tensor_.shape(-2 - static_cast<int>(inner_rows_.size()))};
  for (const Divisor& extent : inner_rows_) {
    products.push_back(products.back() * extent.get());
  }
  return products.back();
}

Bool Matrix::contains(const Int& row, const Int& column) const {
  switch (unchecked_) {
  case UncheckedAxis::Rows: return column < tensor_.shape(-1);
  case UncheckedAxis::Columns: return row < rows();
  default: return (row < rows()) & (column < tensor_.shape(-1));
  }
}

Int Matrix::start_of(const Int& row) const {
  // The row is clamped before it meets a stride, so that no offset overflows.
  return offset_of(tensor_, unravel(min(row, rows() - 1), inner_rows_),
                   -2 - static_cast<int>(inner_rows_.size()), start_);
}

Int Matrix::nearest(const Int& row, const Int& column) const {
  return subscript_in(tensor_, start_of(row),
                      min(column, tensor_.shape(-1) - tensor_.vector_size()));
}

Int subscript_in(const Buffer<Number>& tensor, const Int& row_start, const Int& column) {
  const int lanes = tensor.vector_size();
  // The shift comes last, or the assembler would hold a 64-bit address for each row, and spill.
  return lanes == 1 ? row_start + (column * tensor.stride(-1))
                    : quotient(row_start + column, lanes);
}

Number read_run(Scope& s, const In<Number>& tensor, const Locator& locate, const Int& row,
                const Int& column, int lanes) {
  const Number zero = s.constant(0, tensor.dtype(), tensor.vector_size());
  std::vector<Number> parts;
  for (int lane = 0; lane < lanes; lane += tensor.vector_size()) {
    const GuardedOffset guarded = locate(row, column + lane);
    parts.push_back(s.guard(guarded.is_inside, zero, [&] { return tensor[guarded.subscript]; }));
  }
  return join(parts);
}

} // namespace kiln::detail::matmul

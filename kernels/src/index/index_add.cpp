// Adds slices at repeated indices in a fixed order, with no atomics. The indices are sorted, and
// each unit sums the runs of equal ones in a chunk of them. A chunk's first and last runs may go on
// in its neighbours, so their sums pass to a next level, which is far shorter.
#include "kernels/src/index/routines.hpp"
#include "kernels/src/select/routines.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail::indexing {
namespace {

/// A unit starts the loads of this many slices at once.
constexpr int slices_per_step = 8;
/// A long chunk leaves less to the next level, and a short one takes more units.
constexpr std::int64_t long_chunk = 64;
constexpr std::int64_t short_chunk = 16;
constexpr std::int64_t enough_units_per_multiprocessor = 2048;

void positions_kernel(Scope& s, In<Int> indices, const Int& extent, Out<Int> positions) {
  const Int i = s.absolute_pos();
  s.if_(i < indices.shape(0), [&] {
    const Int position = position_of(View(indices)[{i}], extent);
    check_position(s, position, extent);
    positions[i] = cast(position, u32);
  });
}

/// A kernel's parameter: slices along the first axis, and the sorted positions that they are added
/// at.
struct Level {
  In<Number> slices;
  In<Int> positions;
  /// Which slice belongs to each position, unless they are in order.
  std::optional<In<Int>> order;
};

/// A kernel's parameter: two sums for each chunk, and their positions.
struct NextLevel {
  Out<Number> slices;
  Out<Int> positions;
};

StorageType sum_dtype_of(StorageType dtype) {
  return kind_of(dtype) == Kind::Float && dtype != f64 ? f32 : dtype;
}

/// A unit for each vector of each chunk's slice. Every unit of a chunk writes the same positions.
void add_kernel(Scope& s, const Level& level, const Int& chunk_length, const Int& chunks,
                const std::optional<NextLevel>& next, Out<Number> table) {
  const View<Number> slices(level.slices);
  const Int count = level.positions.shape(0);
  s.if_(s.absolute_pos() >= slices.len() / count * chunks, [&] { s.return_(); });
  const std::vector<Int> own = slices.coords_of(s.absolute_pos());
  const auto in_slice = [&](const Int& slice) {
    std::vector at{cast(slice, index_type)};
    std::ranges::copy(llvm::drop_begin(own), std::back_inserter(at));
    return at;
  };
  const Int start = own.front() * chunk_length;
  const Int stop = min(start + chunk_length, count);
  const auto position_at = [&](const Int& i) {
    return cast(Int(level.positions[min(i, stop - 1)]), index_type);
  };
  const Int first_position = position_at(start);
  const Int last_position = position_at(stop - 1);

  const StorageType dtype = sum_dtype_of(table.dtype());
  // Adding -0 changes nothing, not even a -0.
  const Number nothing = s.constant(kind_of(dtype) == Kind::Float ? Scalar(-0.0) : Scalar(0), dtype,
                                    table.vector_size());
  Var sum = nothing;
  Var first_sum = nothing;
  for (const Int step : s.range(start, stop, slices_per_step).unroll(1)) {
    std::vector<std::function<void()>> additions;
    for (int j = 0; j < slices_per_step; ++j) {
      const Int i = min(step + j, stop - 1);
      const Int position = position_at(i);
      const Number term = slices[in_slice(level.order ? Int((*level.order)[i]) : i)];
      // Where there is a next level, it gets the chunk's first run and its last.
      const Bool is_last_level = s.constant(!next, boolean);
      const Bool ends_run =
          (position != position_at(i + 1)) | (is_last_level & (step + j == stop - 1));
      const Bool is_whole =
          ends_run & (is_last_level | (position != first_position)) & (position < table.shape(0));
      const Number old = s.guard(is_whole, s.constant(0, table.dtype(), table.vector_size()),
                                 [&]() -> Number { return View(table)[in_slice(position)]; });
      additions.emplace_back([&, j, position, term, ends_run, is_whole, old] {
        sum = add_wrapping(sum, select(step + j < stop, cast(term, dtype), nothing));
        s.if_(is_whole, [&] {
          View{table}[in_slice(position)] =
              cast(add_wrapping(cast(old, dtype), sum), table.dtype());
        });
        first_sum = select(ends_run & (position == first_position), sum.get(), first_sum.get());
        sum = select(ends_run, nothing, sum.get());
      });
    }
    std::ranges::for_each(additions, [](const auto& add) { add(); });
  }
  if (next) {
    const Int place = own.front() * 2;
    View{next->slices}[in_slice(place)] = first_sum;
    View{next->slices}[in_slice(place + 1)] = sum;
    next->positions[place] = cast(first_position, u32);
    next->positions[place + 1] = cast(last_position, u32);
  }
}

/// Both tensors with the axis first, and their other axes as few and in as wide vectors as can be.
std::pair<Tensor, Tensor> as_slices(const Tensor& table, const Tensor& source, int axis,
                                    Serves serves) {
  SharedAxes others = shared_axes(source.shape(), std::array{table.strides(), source.strides()});
  const SharedAxis along = others[axis];
  others.erase(others.begin() + axis);
  SharedAxes axes = simplified(serves, others);
  axes.insert(axes.begin(), along);
  Dims shape = shape_of(axes);
  const Tensor slices = source.view(shape, strides_of(axes, 1));
  shape[0] = table.shape(axis);
  const Tensor rows = table.view(shape, strides_of(axes, 0));
  constexpr int most_lanes = 4; // Of f32 sums, that is one access.
  const int lanes =
      axes.size() > 1 ? std::min(common_lanes(serves, {rows, slices}), most_lanes) : 1;
  return {rows.vectorized(lanes), slices.vectorized(lanes)};
}

} // namespace

void launch_index_add(const Stream& stream, const Tensor& table, const Tensor& indices,
                      const Tensor& source, int axis, Serves serves) {
  static const Kernel find_positions{"index_add_positions", positions_kernel,
                                     library_options({"indices", "extent", "positions"})};
  static const Kernel add{"index_add", add_kernel,
                          library_options({"level", "chunk_length", "chunks", "next", "table"})};
  const std::int64_t extent = table.shape(axis);
  const Tensor unsorted = stream.empty(u32, {1, indices.size()});
  const ops::Ranked sorted{stream.empty_like(unsorted), stream.empty_like(unsorted)};
  find_positions.launch(stream, Grid::covering(indices.size()), indices, as_index(extent),
                        unsorted);
  selection::sort_rows(stream, unsorted, selection::Order::Ascending,
                       static_cast<int>(std::bit_width(static_cast<std::uint64_t>(extent))),
                       sorted);

  auto [rows, slices] = as_slices(table, source, axis, serves);
  Tensor positions = sorted.values.select(0, 0);
  std::optional order = sorted.indices.select(0, 0);
  const std::int64_t vectors = slices.size() / slices.shape(0) / slices.vector_size();
  const std::int64_t enough_units =
      enough_units_per_multiprocessor * stream.device().target().multiprocessors;
  for (;;) {
    const std::int64_t count = positions.size();
    const std::int64_t length =
        std::clamp(power_below(count * vectors / enough_units), short_chunk, long_chunk);
    const std::int64_t chunks = ceil_div(count, length);
    const Grid grid = Grid::covering(chunks * vectors);
    if (chunks == 1) {
      return add.launch(stream, grid, {slices, positions, order}, as_index(length), as_index(1),
                        std::nullopt, rows);
    }
    Dims shape = slices.shape();
    shape[0] = 2 * chunks;
    const Tensor sums =
        stream.empty(sum_dtype_of(table.dtype()), shape).vectorized(slices.vector_size());
    const Tensor sum_positions = stream.empty(u32, {2 * chunks});
    add.launch(stream, grid, {slices, positions, order}, as_index(length), as_index(chunks),
               {{sums, sum_positions}}, rows);
    slices = sums;
    positions = sum_positions;
    order.reset();
  }
}

} // namespace kiln::detail::indexing

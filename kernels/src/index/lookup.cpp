// Moves elements between a list and their places in a table. Where an index serves a whole row,
// units move vectors.
#include "kernels/src/index/routines.hpp"

#include <llvm/ADT/STLExtras.h>

namespace kiln::detail::indexing {
namespace {

/// A unit starts this many loads before it stores any.
constexpr int vectors_per_unit = 4;

/// Tensors whose axes correspond. Along `slot`, the table is subscripted by an index.
struct Aligned {
  Tensor list;
  Tensor indices;
  Tensor table;
  /// Along `slot`, it is subscripted as the table is.
  Tensor writers;
  int slot;
};

/// A list's element, and its place in the table.
struct Link {
  std::vector<Int> in_list;
  std::vector<Int> in_table;
  Bool exists;
};

/// Each of a unit's vectors of `list`. One past the end takes the last one's coordinates.
std::vector<Link> links_of(Scope& s, const View<Number>& list, const In<Int>& indices,
                           const Int& extent, int slot) {
  const std::int64_t units = s.cube_dim().count();
  std::vector<Link> links;
  for (int i = 0; i < vectors_per_unit; ++i) {
    const Int number = (((s.cube_pos() * vectors_per_unit) + i) * units) + s.unit_pos();
    const std::vector<Int> at = list.coords_of(min(number, list.len() - 1));
    const Int position = position_of(View(indices)[at], extent);
    std::vector<Int> place;
    place.reserve(at.size());
    for (const Int& coordinate : at) {
      place.push_back(std::ssize(place) == slot ? position : coordinate);
    }
    links.push_back({at, place, (number < list.len()) & (position < extent)});
  }
  return links;
}

void gather_kernel(Scope& s, In<Number> table, In<Int> indices, Out<Number> list, int slot) {
  const std::vector<Link> links = links_of(s, View(list), indices, table.shape(slot), slot);
  const Number zeros = s.constant(0, table.dtype(), table.vector_size());
  std::vector<Number> values;
  values.reserve(links.size());
  for (const Link& link : links) {
    values.push_back(
        s.guard(link.exists, zeros, [&]() -> Number { return View(table)[link.in_table]; }));
  }
  for (auto value = values.begin(); const Link& link : links) {
    check_position(s, link.in_table[slot], table.shape(slot));
    s.if_(link.exists, [&] { View{list}[link.in_list] = *value; });
    ++value;
  }
}

/// Only the places that an index names are cleared, so the time does not grow with the table.
enum class WriterStep : std::uint8_t { Clear, Raise };

/// Each place's writer is the greatest coordinate along `slot` among the indices that name it.
void writers_kernel(Scope& s, In<Number> list, In<Int> indices, Out<Int> writers, int slot,
                    WriterStep step) {
  for (const Link& link : links_of(s, View(list), indices, writers.shape(slot), slot)) {
    s.if_(link.exists, [&] {
      if (step == WriterStep::Clear) {
        View{writers}[link.in_table] = 0;
      } else {
        atomic_max(View(writers)[link.in_table], cast(link.in_list[slot], writers.dtype()));
      }
    });
  }
}

void scatter_kernel(Scope& s, In<Number> list, In<Int> indices, In<Int> writers, Out<Number> table,
                    int slot) {
  for (const Link& link : links_of(s, View(list), indices, table.shape(slot), slot)) {
    check_position(s, link.in_table[slot], table.shape(slot));
    s.if_(link.exists, [&] {
      const Number value = View(list)[link.in_list];
      s.if_(cast(Int(View(writers)[link.in_table]), index_type) == link.in_list[slot],
            [&] { View{table}[link.in_table] = value; });
    });
  }
}

Grid grid_for(const Tensor& list) {
  return Grid::covering(ceil_div(list.size() / list.vector_size(), vectors_per_unit));
}

/// The tensors, in the fewest axes and the widest vectors. The slot is the last of the list's axes
/// that choose an index. A gather, which has no writers, passes its table again.
Aligned aligned(const Lookup& lookup, const Tensor& writers, const Dims& writer_strides) {
  const SharedAxes all =
      shared_axes(lookup.list.shape(), std::array{lookup.list.strides(), lookup.indices.strides(),
                                                  lookup.table_strides, writer_strides});
  const std::span after =
      std::span(all).subspan(lookup.axis + 1 + lookup.list.rank() - lookup.table.rank());
  SharedAxes axes = simplified(lookup.serves, std::span(all).first(lookup.axis));
  SharedAxes choosing = simplified(
      lookup.serves, std::span(all).subspan(lookup.axis, all.size() - after.size() - lookup.axis));
  choosing.resize(std::max<std::size_t>(choosing.size(), 1), {1, {0, 0, 0, 0}});
  llvm::append_range(axes, choosing);
  const int slot = static_cast<int>(axes.size()) - 1;
  llvm::append_range(axes, simplified(lookup.serves, after));

  const auto table_view = [&](const Tensor& x, std::size_t which) {
    Dims shape = shape_of(axes);
    Dims strides = strides_of(axes, which);
    shape[slot] = x.shape(lookup.axis);
    strides[slot] = x.stride(lookup.axis);
    return x.view(shape, strides);
  };
  const Tensor list = lookup.list.view(shape_of(axes), strides_of(axes, 0));
  const Tensor indices = lookup.indices.view(shape_of(axes), strides_of(axes, 1));
  const Tensor table = table_view(lookup.table, 2);
  const int lanes = slot + 1 < list.rank() && indices.stride(-1) == 0
                        ? common_lanes(lookup.serves, {list, table})
                        : 1;
  return {list.vectorized(lanes), indices, table.vectorized(lanes), table_view(writers, 3), slot};
}

/// The first position of each axis along which the indices repeat, unless it is the slot.
Tensor once(const Tensor& x, const Aligned& all) {
  std::vector parts{x};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != all.slot && all.indices.stride(axis) == 0) {
      parts.push_back(parts.back().slice(axis, 0, 1));
    }
  }
  return parts.back();
}

} // namespace

Int position_of(const Int& index, const Int& extent) {
  const Int size = cast(extent, i64);
  const Int given = cast(index.dtype() == u64 ? min(index, cast(size, u64)) : index, i64);
  const Bool is_inside = (given >= -size) & (given < size);
  return cast(select(is_inside, given + select(given < 0, size, 0), size), index_type);
}

void check_position(Scope& s, const Int& position, const Int& extent) {
  s.assert_(position < extent, "an index is from -n to n - 1, for an axis of n elements");
}

SharedAxes simplified(Serves serves, std::span<const SharedAxis> axes) {
  return serves == Serves::AnyLayout ? SharedAxes(axes.begin(), axes.end()) : coalesce(axes);
}

int common_lanes(Serves serves, std::initializer_list<Tensor> tensors) {
  if (serves == Serves::AnyLayout) {
    return 1;
  }
  return std::ranges::min(
      llvm::map_range(tensors, [](const Tensor& x) { return widest_vector(x); }));
}

void launch_gather(const Stream& stream, const Lookup& lookup) {
  static const Kernel kernel{"gather", gather_kernel,
                             library_options({"table", "indices", "list", "slot"})};
  const Aligned all = aligned(lookup, lookup.table, lookup.table_strides);
  kernel.launch(stream, grid_for(all.list), all.table, all.indices, all.list, all.slot);
}

void launch_scatter(const Stream& stream, const Lookup& lookup) {
  static const Kernel find_writers{"scatter_writers", writers_kernel,
                                   library_options({"list", "indices", "writers", "slot", "step"})};
  static const Kernel scatter{"scatter", scatter_kernel,
                              library_options({"list", "indices", "writers", "table", "slot"})};
  Dims shape = lookup.list.shape();
  for (int axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = lookup.indices.stride(axis) == 0 ? 1 : shape[axis];
  }
  const bool is_long = lookup.list.shape(lookup.axis) > std::numeric_limits<std::int32_t>::max();
  shape[lookup.axis] = lookup.table.shape(lookup.axis);
  const Tensor writers = stream.empty(is_long ? i64 : i32, shape);
  Dims strides = writers.strides();
  for (int axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = axis == lookup.axis || shape[axis] == 1 ? 0 : strides[axis];
  }
  const Aligned all = aligned(lookup, writers, strides);
  const Tensor distinct = once(all.indices, all);
  for (const WriterStep step : {WriterStep::Clear, WriterStep::Raise}) {
    find_writers.launch(stream, grid_for(distinct), distinct, distinct, once(all.writers, all),
                        all.slot, step);
  }
  scatter.launch(stream, grid_for(all.list), all.list, all.indices, all.writers, all.table,
                 all.slot);
}

} // namespace kiln::detail::indexing

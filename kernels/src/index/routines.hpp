// The launches of the operations that take indices.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/common/library_kernel.hpp"

namespace kiln::detail::indexing {

/// Kernels for any layout join no axes and move no vectors, so they depend only on ranks and
/// dtypes.
enum class Serves : std::uint8_t { OwnLayout, AnyLayout };

/// Where each element of a *list* lies in a *table*. The list is a gather's result or a scatter's
/// source.
struct Lookup {
  Tensor list;
  /// With the list's shape.
  Tensor indices;
  Tensor table;
  /// The table's stride along each axis of the list, which is 0 for those that only choose an
  /// index.
  Dims table_strides;
  /// The axis of the table that the indices count along.
  int axis;
  Serves serves;
};

void launch_gather(const Stream& stream, const Lookup& lookup);
/// The list has the table's rank. Of the elements with one place, the last is written.
void launch_scatter(const Stream& stream, const Lookup& lookup);

/// Adds the slices of `source` along the axis to those of `table` at `indices`.
void launch_index_add(const Stream& stream, const Tensor& table, const Tensor& indices,
                      const Tensor& source, int axis, Serves serves);

/// An index's position along an axis of this extent. One that is out of range gives the
/// extent.
Int position_of(const Int& index, const Int& extent);
/// Faults for such an index. Only one kernel of a call does that, so that the fault is thrown once.
void check_position(Scope& s, const Int& position, const Int& extent);

/// The fewest axes.
SharedAxes simplified(Serves serves, std::span<const SharedAxis> axes);
/// The widest vectors along the last axis that each tensor allows.
int common_lanes(Serves serves, std::initializer_list<Tensor> tensors);

} // namespace kiln::detail::indexing

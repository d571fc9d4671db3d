// The launches of the operations that take indices.
#pragma once

#include "kernels/src/common/library.hpp"
#include "kernels/src/common/library_kernel.hpp"

namespace kiln::detail::indexing {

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
};

void launch_gather(const Stream& stream, const Lookup& lookup);
/// The list has the table's rank. Of the elements with one place, the last is written.
void launch_scatter(const Stream& stream, const Lookup& lookup);

/// Adds the slices of `source` along the axis to those of `table` at `indices`.
void launch_index_add(const Stream& stream, const Tensor& table, const Tensor& indices,
                      const Tensor& source, int axis);

/// An index's position along an axis of this extent. One that is out of range gives the
/// extent.
Int position_of(const Int& index, const Int& extent);
/// Faults for such an index. Only one kernel of a call does that, so that the fault is thrown once.
void check_position(Scope& s, const Int& position, const Int& extent);

/// The widest vectors along the last axis that each tensor allows.
int common_lanes(std::initializer_list<Tensor> tensors);

} // namespace kiln::detail::indexing

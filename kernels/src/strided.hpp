// Walks a view of any strides, in a kernel and on the host.
#pragma once

#include <kiln/frontend/buffers.hpp>
#include <kiln/runtime/tensor.hpp>

namespace kiln::detail {

/// The subscript of a view's `position`th vector, counted in row-major order.
template <class H> Int subscript_of(const Buffer<H>& view, const Int& position) {
  if (view.rank() == 0) {
    return position;
  }
  Var rest = position * view.vector_size();
  Var offset = position * 0;
  for (int axis = view.rank() - 1; axis > 0; --axis) {
    offset += rest % view.shape(axis) * view.stride(axis);
    rest /= view.shape(axis);
  }
  return (offset + rest * view.stride(0)) / view.vector_size();
}

/// The same elements in the order of memory, on as few axes as will hold them, but at least one.
/// A permuted or reversed contiguous tensor comes out contiguous.
Tensor in_memory_order(const Tensor& view);

} // namespace kiln::detail

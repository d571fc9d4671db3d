// Reads and writes tensors at positions that lie on the device, and joins tensors.
//
// Indices are integers of any dtype. A negative one counts from the end, and one that is out of
// range is a fault. Operands are any views, and a given output may overlap none unless it says so.
#pragma once

#include <kiln/kernels/map.hpp>

namespace kiln::ops {

/// For each operation here.
struct IndexOptions {
  /// A negative one counts from the end.
  int axis = 0;
};

/// The slices of `x` at `indices`, whose axes take the place of `axis`.
[[nodiscard]] KILN_API Tensor take(const Stream& stream, const Tensor& x, const Tensor& indices,
                                   const IndexOptions& options = {});
KILN_API void take(const Stream& stream, const Tensor& x, const Tensor& indices, const Tensor& out,
                   const IndexOptions& options = {});

/// For each index, the element of `x` with the same coordinates, but that index along the axis.
/// `indices` has the rank of `x`, and along each other axis is no longer.
[[nodiscard]] KILN_API Tensor gather(const Stream& stream, const Tensor& x, const Tensor& indices,
                                     const IndexOptions& options = {});
KILN_API void gather(const Stream& stream, const Tensor& x, const Tensor& indices,
                     const Tensor& out, const IndexOptions& options = {});

/// A copy of `x`, with `source` in the elements that `gather` would read. `source` broadcasts to
/// the shape of `indices`. Where an index repeats, the last one counts.
[[nodiscard]] KILN_API Tensor scatter(const Stream& stream, const Tensor& x, const Tensor& indices,
                                      const Tensor& source, const IndexOptions& options = {});
/// `out` may be the same view as `x`, which spares the copy.
KILN_API void scatter(const Stream& stream, const Tensor& x, const Tensor& indices,
                      const Tensor& source, const Tensor& out, const IndexOptions& options = {});

/// A copy of `x`, with slice i of `source` added to the slice at `indices[i]`. Repeated indices add
/// up in a fixed order, and floats in at least f32.
[[nodiscard]] KILN_API Tensor index_add(const Stream& stream, const Tensor& x,
                                        const Tensor& indices, const Tensor& source,
                                        const IndexOptions& options = {});
/// `out` may be the same view as `x`.
KILN_API void index_add(const Stream& stream, const Tensor& x, const Tensor& indices,
                        const Tensor& source, const Tensor& out, const IndexOptions& options = {});

/// One or more tensors of one dtype, end to end along the axis.
[[nodiscard]] KILN_API Tensor concatenate(const Stream& stream, const ListOf<Tensor>& parts,
                                          const IndexOptions& options = {});
KILN_API void concatenate(const Stream& stream, const ListOf<Tensor>& parts, const Tensor& out,
                          const IndexOptions& options = {});

} // namespace kiln::ops

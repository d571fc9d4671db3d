// How a pipeline's stages are filled. A pipeline knows its operands only as loaders.
#pragma once

#include "kernels/src/matmul/matrix.hpp"

#include <kiln/frontend/barriers.hpp>
#include <kiln/frontend/strided_tile.hpp>

namespace kiln::detail::matmul {

/// An operand with its rows along k. If it is column-major, the tensor's last two axes are swapped.
struct StoredFactor {
  In<Number> tensor;
  MatrixOrder order;
};

/// An operand whose elements may lie anywhere in a tensor. Its locators take a line and a position
/// along it, and all that lies beyond k is outside.
struct GatheredFactor {
  In<Number> tensor;
  MatrixOrder order;
  std::function<Locator(const Work& work)> locator_for;
};

GatheredFactor gathered(const StoredFactor& factor);

/// A loader's `Fill` loads one step into a stage, with zeros for what is outside the operand.
template <class Signature> struct Loader {
  using Fill = std::function<Signature>;

  /// The dtype of the stages.
  StorageType dtype;
  MatrixOrder order;
  /// Works out what a tile's steps have in common. `first_row` is the work's top or its left.
  std::function<Fill(const Work& work, const Int& first_row)> begin;
};

/// A copy that a loader has prepared, and that the pipeline issues later.
using DeferredCopy = std::function<void()>;

inline void run_deferred(std::span<const DeferredCopy> deferred) {
  for (const DeferredCopy& issue : deferred) {
    issue();
  }
}

/// What a fill leaves for the pipeline to do between its products.
struct DeferredCopies {
  /// Each starts an asynchronous copy. Many in a row would fill the queue, and stall the plane.
  std::vector<DeferredCopy> copies;
  /// Each stores what the fill has loaded, which should have had time to arrive.
  std::vector<DeferredCopy> stores;
};

/// A loader that all the cube's units call.
using UnitLoader = Loader<void(const Int& k, const StridedTile& stage, DeferredCopies& deferred)>;

/// A loader that uses TMA. One unit calls it, and the whole stage's bytes come to the mbarrier.
using BoxLoader = Loader<void(const Int& k, const StridedTile& stage, const Mbarrier& full)>;

/// A loader for stages in the factor's own order. It uses `copy_async` where the tensor's vectors
/// are the stage's, and else loads and casts.
UnitLoader unit_loader(Scope& s, const GatheredFactor& factor, StorageType dtype);

/// A loader for column-major stages, whatever the factor's order.
UnitLoader column_loader(Scope& s, const GatheredFactor& factor, StorageType dtype);

/// A TMA loader for stages of `rows` by `depth`. With 2 `sharers`, each cube of the cluster
/// multicasts half.
BoxLoader box_loader(Scope& s, const StoredFactor& factor, int rows, int depth, int sharers);

/// The swizzle of the tensor cores' stages. One step along k is one of its lines.
inline constexpr Swizzle stage_swizzle = Swizzle::Bytes128;

/// The swizzle for a step of `depth` elements. Only wgmma takes a step of 32 or 64 bytes.
Swizzle swizzle_of(StorageType dtype, int depth);

/// The box with so many lines of one matrix of a batch.
std::vector<std::int64_t> matrix_box(const Buffer<Number>& tensor, int lines, int width);

inline int line_elements(StorageType dtype) {
  return line_bytes(stage_swizzle) / static_cast<int>(size_of(dtype));
}

} // namespace kiln::detail::matmul

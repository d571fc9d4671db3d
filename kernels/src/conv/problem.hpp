// A convolution whose arguments have been checked, in the one form that planners and kernels know.
//
// As a product, each group is a batch, each pixel of the result a row, and each of its channels a
// column. Its k counts the taps and the input's channels.
#pragma once

#include "kernels/src/matmul/planning.hpp"

#include <kiln/frontend/im2col_map.hpp>
#include <kiln/kernels/conv.hpp>

namespace kiln::detail::conv {

/// The filter's geometry along each spatial axis, outermost first.
using Window = std::vector<WindowAxis>;

/// The most spatial axes.
inline constexpr int most_axes = 3;

/// The positions of the filter.
std::int64_t tap_count(const Window& window);

/// The input's positions from the first to the last that so many outputs see.
inline std::int64_t positions_under(const WindowAxis& along, int outputs) {
  return ((outputs - 1) * along.stride) + ((along.filter - 1) * along.dilation) + 1;
}

/// The outputs over so many of the input's positions, which the filter must fit once they are
/// padded.
inline std::int64_t outputs_over(const WindowAxis& along, std::int64_t positions) {
  const std::int64_t padded = positions + along.padding_before + along.padding_after;
  return ((padded - positions_under(along, 1)) / along.stride) + 1;
}

/// Whether each pixel of the result comes from the same pixel of the input alone.
bool is_pointwise(const Window& window);

using matmul::has_channels_innermost;

/// What lies between the elements of a tensor.
enum class GapContents : std::uint8_t { Unknown, Zeros };

/// A contiguous copy with its channels last, in which zeros fill up each group's.
struct Packing {
  std::int64_t groups;
  /// The channels of each group.
  std::int64_t channels;
  /// Whether no gap may lie between one tap's channels and the next's.
  bool is_dense = false;
};

/// A packing in which each group's channels take a multiple of so many bytes. Prepared weights have
/// the default one, with zeros in their gaps.
Packing aligned_packing(const Tensor& tensor, std::int64_t groups = 1,
                        int bytes = swizzle_piece_bytes);

/// A view with the packing's shape, if the tensor's own gaps have the zeros for it.
std::optional<Tensor> already_packed(const Tensor& tensor, GapContents gaps,
                                     const Packing& packing);

/// Every tensor has its channels last.
struct Problem {
  [[nodiscard]] StorageType dtype() const { return x.dtype(); }
  /// The channels of one group.
  [[nodiscard]] std::int64_t group_inputs() const { return weights.shape()[-1]; }
  [[nodiscard]] std::int64_t group_outputs() const { return weights.shape()[0] / groups; }
  /// The result's pixels, in all the images.
  [[nodiscard]] std::int64_t pixels() const;
  /// Those of its product, where k counts so many elements for each tap.
  [[nodiscard]] matmul::Extents extents(std::int64_t k_per_tap) const {
    return {groups, pixels(), group_outputs(), tap_count(window) * k_per_tap};
  }

  /// The result as [batches, pixels..., channels / batches], with an axis for each that it had.
  [[nodiscard]] matmul::Destination in_batches(std::int64_t batches) const;
  /// The result as `in_batches` gives it, but with as few axes of pixels as its strides allow.
  [[nodiscard]] matmul::Destination merged(std::int64_t batches) const;
  /// The weights as [groups, taps, outputs, inputs], if their strides allow. With one group, that
  /// axis is left out.
  [[nodiscard]] std::optional<Tensor> weights_by_tap() const;

  /// The weights as [groups, outputs, taps and inputs], if their strides allow.
  [[nodiscard]] std::optional<Tensor> weights_by_row() const;

  /// Where the filter moves by its whole width, as over an image's patches, a row of its taps can
  /// count as one tap with more channels. This gives that problem, or else this one.
  [[nodiscard]] Problem with_wide_taps() const;
  /// Visits problems that meet each of its plans, on new tensors that lie as its own do: its own
  /// images and square ones, in batches of several sizes. A spatial axis of one element stays one.
  void for_each_size(const Stream& stream, llvm::function_ref<void(const Problem&)> visit) const;
  /// This problem with three spatial axes.
  [[nodiscard]] Problem padded() const;
  /// This problem as a matmul. The window must be pointwise.
  [[nodiscard]] matmul::Problem as_matmul(const Target& target) const;

  /// [images, spatial..., channels].
  Tensor x;
  /// [outputs, filter..., inputs].
  Tensor weights;
  GapContents weight_gaps;
  Window window;
  std::int64_t groups;
  /// [images, spatial..., outputs].
  matmul::Destination result;
  matmul::PlanConstraints constraints;
};

} // namespace kiln::detail::conv

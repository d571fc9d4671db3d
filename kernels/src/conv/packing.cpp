// Lays out the packings, and launches the kernel that fills them.
#include "kernels/src/conv/packing.hpp"

#include "kernels/src/common/library_kernel.hpp"
#include "kernels/src/conv/kernels.hpp"
#include "kernels/src/matmul/launch.hpp"

#include <numeric>

namespace kiln::detail::conv {
namespace {

using matmul::lanes_in_piece;

std::int64_t round_up(std::int64_t count, std::int64_t multiple) {
  return ceil_div(count, multiple) * multiple;
}

Dims packed_shape(const Tensor& tensor, const Packing& packing) {
  Dims shape = tensor.shape();
  shape[-1] = packing.groups * packing.channels;
  return shape;
}

} // namespace

Packing aligned_packing(const Tensor& tensor, std::int64_t groups, int bytes) {
  const int multiple = bytes / static_cast<int>(size_of(tensor.dtype()));
  return {groups, round_up(tensor.shape()[-1] / groups, multiple)};
}

Packing prepared_packing(const Tensor& weights) {
  return aligned_packing(weights, 1, swizzle_piece_bytes);
}

std::optional<Tensor> already_packed(const Tensor& tensor, GapContents gaps,
                                     const Packing& packing) {
  if (gaps != GapContents::Zeros || packing.channels > prepared_packing(tensor).channels ||
      (packing.is_dense && packing.channels != prepared_packing(tensor).channels)) {
    return std::nullopt;
  }
  Dims strides = tensor.strides();
  strides[-1] = 1; // A view of one channel may have any.
  return tensor.view(packed_shape(tensor, packing), strides);
}

Tensor pack(const Stream& stream, const Tensor& tensor, const Packing& packing) {
  static const auto& kernel =
      *new Kernel("conv_pack", pack_kernel, library_options({"from", "to", "walk", "block"}));
  Tensor to = stream.empty(tensor.dtype(), packed_shape(tensor, packing));
  if (to.size() == 0) {
    return to;
  }
  const auto lanes = static_cast<int>(std::gcd(packing.channels, lanes_in_piece(to.dtype())));
  const std::int64_t vectors = to.shape()[-1] / lanes;
  // A plane then reads whole sectors of each channel, and writes whole sectors of each pixel.
  const PackBlock block = has_channels_innermost(tensor)
                              ? PackBlock{1, 1}
                              : PackBlock{.pixels = 64, .vectors = vectors == 1 ? 1 : 2};
  const std::int64_t across = ceil_div(vectors, block.vectors);
  const std::int64_t pixels = to.size() / to.shape()[-1];
  const std::int64_t count = round_up(pixels, block.pixels) * across * block.vectors;
  const std::vector<Divisor::Argument> inner_pixels(to.shape().begin() + 1, to.shape().end() - 1);
  kernel.launch(stream, matmul::grid_over(stream, ceil_div(count, pack_rounds)), tensor,
                to.reshape({pixels, to.shape()[-1]}).vectorized(lanes),
                {as_index(count), across, inner_pixels, packing.channels,
                 as_index(tensor.shape()[-1] / packing.groups)},
                block);
  return to;
}

} // namespace kiln::detail::conv

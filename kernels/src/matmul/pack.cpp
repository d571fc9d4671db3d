// Each unit loads several vectors' elements before it stores any, to keep memory busy.
#include "kernels/src/matmul/pack.hpp"

#include "kernels/src/matmul/launch.hpp"

#include <kiln/frontend/barriers.hpp>

#include <numeric>

namespace kiln::detail::matmul {
namespace {

/// What neighbouring units take: some vectors of each of some pixels.
struct PackBlock {
  int pixels;
  int vectors;
};

/// How the kernel finds each vector's elements.
struct PackWalk {
  /// The vectors in all the blocks.
  Int count;
  /// The blocks across a pixel.
  Divisor across;
  /// The packing's spatial extents.
  std::vector<Divisor> inner_pixels;
  /// The channels of a group, in the packing and in the tensor.
  Divisor packed_channels;
  Int channels;
};

/// The vectors that each of its units has in flight.
constexpr int pack_rounds = 4;

/// The elements of a packed vector, which lies inside the packing.
std::vector<Number> load_elements(Scope& s, const In<Number>& from, const PackWalk& walk,
                                  const Int& pixel, const Int& column, int lanes) {
  const std::vector<Int> place = unravel(pixel, walk.inner_pixels);
  std::vector<Int> starts{s.constant(0, index_type)};
  for (int axis = 0; axis < from.rank() - 1; ++axis) {
    starts.push_back(starts.back() + (place[axis] * from.stride(axis)));
  }
  const Int group = column / walk.packed_channels;
  const Int first = column - (group * walk.packed_channels.get());
  const Number zero = s.constant(0, from.dtype());
  std::vector<Number> elements;
  elements.reserve(lanes);
  for (int lane = 0; lane < lanes; ++lane) {
    elements.push_back(s.guard(first + lane < walk.channels, zero, [&] {
      return from[starts.back() + (((group * walk.channels) + first + lane) * from.stride(-1))];
    }));
  }
  return elements;
}

/// `to` is [pixels, channels].
void pack_kernel(Scope& s, In<Number> from, Out<Number> to, const PackWalk& walk,
                 const PackBlock& block) {
  const int lanes = to.vector_size();
  const std::int64_t units = s.cube_dim().count();
  const Int vectors = to.shape(1) / lanes;
  await_previous_launch(s);
  allow_next_launch(s);
  for (const Int first : s.range((s.cube_pos() * (pack_rounds * units)) + s.unit_pos(), walk.count,
                                 s.cube_count() * (pack_rounds * units))
                             .unroll(1)) {
    std::vector<std::tuple<Int, Int, std::vector<Number>>> loaded;
    for (int round = 0; round < pack_rounds; ++round) {
      const Int i = first + (round * units);
      const Int number = i / (block.pixels * block.vectors);
      const Int down = number / walk.across;
      const Int pixel = (down * block.pixels) + (i / block.vectors % block.pixels);
      const Int vector =
          ((number - (down * walk.across.get())) * block.vectors) + (i % block.vectors);
      loaded.emplace_back(pixel, vector,
                          load_elements(s, from, walk, min(pixel, to.shape(0) - 1),
                                        min(vector, vectors - 1) * lanes, lanes));
    }
    for (const auto& [pixel, vector, elements] : loaded) {
      s.if_((pixel < to.shape(0)) & (vector < vectors),
            [&] { to[(pixel * vectors) + vector] = join(elements); });
    }
  }
}

} // namespace

bool has_channels_innermost(const Tensor& tensor) {
  for (int axis = 0; axis < tensor.rank() - 1; ++axis) {
    const std::int64_t distance = std::abs(tensor.strides()[axis]);
    if (tensor.shape()[axis] > 1 && distance != 0 && distance < std::abs(tensor.strides()[-1])) {
      return false;
    }
  }
  return true;
}

Tensor pack(const Stream& stream, const Tensor& tensor, std::int64_t groups,
            std::int64_t channels) {
  static const auto& kernel =
      *new Kernel("pack", pack_kernel, library_options({"from", "to", "walk", "block"}));
  Dims shape = tensor.shape();
  shape[-1] = groups * channels;
  Tensor to = stream.empty(tensor.dtype(), shape);
  if (to.size() == 0) {
    return to;
  }
  const auto lanes = static_cast<int>(std::gcd(channels, lanes_in_piece(to.dtype())));
  const std::int64_t vectors = to.shape()[-1] / lanes;
  // A plane then reads whole sectors of each channel, and writes whole sectors of each pixel.
  const PackBlock block = has_channels_innermost(tensor)
                              ? PackBlock{1, 1}
                              : PackBlock{.pixels = 64, .vectors = vectors == 1 ? 1 : 2};
  const std::int64_t across = ceil_div(vectors, block.vectors);
  const std::int64_t pixels = to.size() / to.shape()[-1];
  const std::int64_t count = round_up(pixels, block.pixels) * across * block.vectors;
  const std::vector<Divisor::Argument> inner_pixels(to.shape().begin() + 1, to.shape().end() - 1);
  kernel.launch(
      stream, grid_over(stream, ceil_div(count, pack_rounds)), tensor,
      to.reshape({pixels, to.shape()[-1]}).vectorized(lanes),
      {as_index(count), across, inner_pixels, channels, as_index(tensor.shape()[-1] / groups)},
      block);
  return to;
}

} // namespace kiln::detail::matmul

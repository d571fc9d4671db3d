// Each stage is an ordinary reduction.
#include "kernels/src/reduce/chain.hpp"

#include "kernels/src/common/precision.hpp"
#include "kernels/src/reduce/tensors.hpp"

#include <bit>

namespace kiln::detail {
namespace {

/// A part is long enough to keep the intermediates small beside the input.
constexpr std::int64_t shortest_part = 1024;
/// Enough parts to fill a device, and few enough for one cube to add up in one batch.
constexpr std::int64_t usual_parts = 4096;

std::int64_t part_length(const Tensor& row) {
  const auto share = static_cast<std::uint64_t>(row.size() / usual_parts);
  return std::max(static_cast<std::int64_t>(std::bit_ceil(share)), shortest_part);
}

/// Of a view with several axes, the one that the first stage keeps: the outermost that leaves long
/// parts, or else the shortest.
int axis_of_parts(const Tensor& x) {
  const Dims& shape = x.shape();
  const auto* found = std::ranges::find_if(
      shape, [&](std::int64_t extent) { return extent <= x.size() / shortest_part; });
  return static_cast<int>((found != shape.end() ? found : std::ranges::min_element(shape)) -
                          shape.begin());
}

} // namespace

std::int64_t chain_intermediates(const Tensor& x) {
  return x.rank() > 1 ? x.shape()[axis_of_parts(x)]
                      : (std::max<std::int64_t>(x.size() - 1, 0) / part_length(x)) + 1;
}

void launch_chain(const Stream& stream, const Tensor& x, const Tensor& out, std::string_view stage,
                  std::optional<int> vector_size) {
  const Tensor parts = stream.empty(total_dtype(x.dtype(), out.dtype()), {chain_intermediates(x)});
  const auto add_stage = [&](const Tensor& from, const Tensor& to, const Dims& axes,
                             std::optional<int> lanes) {
    tensor_reduction(ReduceOp::Sum).into(stream, {&from, 1}, {&to, 1}, {axes}, {stage, lanes});
  };

  if (x.rank() > 1) {
    Dims others;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != axis_of_parts(x)) {
        others.push_back(axis);
      }
    }
    add_stage(x, parts, others, vector_size);
  } else {
    const std::int64_t length = part_length(x);
    const std::int64_t whole = x.size() / length;
    const std::int64_t stride = x.strides()[0];
    if (whole > 0) {
      add_stage(x.view({whole, length}, {length * stride, stride}), parts.slice(0, 0, whole), {1},
                vector_size);
    }
    if (whole < parts.size()) {
      add_stage(x.slice(0, whole * length, x.size()), parts.slice(0, whole, whole + 1), {},
                vector_size);
    }
  }
  add_stage(parts, out, {}, std::nullopt);
}

} // namespace kiln::detail

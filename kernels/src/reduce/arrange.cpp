// Flips, sorts and merges axes, in every tensor at once.
#include "kernels/src/reduce/arrange.hpp"

#include <kiln/runtime/layout.hpp>

#include <llvm/ADT/STLExtras.h>

#include <bit>
#include <numeric>

namespace kiln::detail {
namespace {

/// Across the axis, a unit keeps a partial result for each lane, and gathers them one by one. These
/// limit their fields: for a large input by the registers, and for a small one by that time.
constexpr int most_fields_across = 20;
constexpr int most_lanes_across = 8;
constexpr int most_fields_if_small = 4;
constexpr std::int64_t small_input = std::int64_t{1} << 21;
/// So many rows of one vector share a unit, which then has as many loads in flight.
constexpr int rows_of_a_job = 4;

/// One number for each input, and then for each output.
using PerTensor = std::vector<std::int64_t>;

/// A broadcast axis goes outermost, which leaves the innermost free for vectors.
std::uint64_t distance_of(const SharedAxis& axis, std::size_t guide) {
  return static_cast<std::uint64_t>(std::abs(axis.strides[guide])) - 1;
}

void sort_by_memory(SharedAxes& axes, std::size_t guide, PerTensor& offsets) {
  for (SharedAxis& axis : axes) {
    if (axis.strides[guide] < 0) {
      for (auto [stride, offset] : llvm::zip(axis.strides, offsets)) {
        offset += stride * (axis.extent - 1);
        stride = -stride;
      }
    }
  }
  llvm::stable_sort(axes, [&](const SharedAxis& a, const SharedAxis& b) {
    return distance_of(a, guide) > distance_of(b, guide);
  });
}

/// The inputs' axes in `read`, which are the outputs' in `written`, or else absent from the
/// outputs. An empty axis stands for them all.
SharedAxes axes_in_role(std::span<const Tensor> inputs, const Dims& read,
                        std::span<const Tensor> outputs, const Dims& written) {
  SharedAxes axes;
  for (int k = 0; k < read.size(); ++k) {
    SharedAxis axis{.extent = inputs.front().shape()[static_cast<int>(read[k])], .strides = {}};
    if (axis.extent == 0) {
      return {{.extent = 0, .strides = PerTensor(inputs.size() + outputs.size(), 1)}};
    }
    for (const Tensor& input : inputs) {
      axis.strides.push_back(input.size() == 0 ? 0 : input.strides()[static_cast<int>(read[k])]);
    }
    for (const Tensor& output : outputs) {
      axis.strides.push_back(written.empty() ? 0 : output.strides()[static_cast<int>(written[k])]);
    }
    axes.push_back(std::move(axis));
  }
  return axes;
}

} // namespace

Arrangement arrange_axes(std::span<const Tensor> inputs, std::size_t guide,
                         std::span<const Tensor> outputs, const ReduceAxes& axes,
                         Positions positions) {
  PerTensor offsets(inputs.size() + outputs.size(), 0);
  SharedAxes kept = axes_in_role(inputs, axes.kept, outputs, axes.written);
  SharedAxes reduced = axes_in_role(inputs, axes.reduced, outputs, {});
  sort_by_memory(kept, guide, offsets);
  if (positions == Positions::Unused) {
    sort_by_memory(reduced, guide, offsets);
  }
  kept = coalesce(kept);
  reduced = coalesce(reduced);
  if (reduced.empty()) {
    reduced.push_back({.extent = 1, .strides = PerTensor(offsets.size(), kept.empty() ? 1 : 0)});
  }

  const bool is_kept_last =
      !kept.empty() && distance_of(kept.back(), guide) < distance_of(reduced.back(), guide);
  SharedAxes all = kept;
  all.insert(is_kept_last ? all.begin() : all.end(), reduced.begin(), reduced.end());
  std::size_t next = 0;
  const auto view = [&](const Tensor& tensor, const SharedAxes& own) {
    const std::size_t i = next++;
    return tensor.view(shape_of(own), strides_of(own, i), tensor.size() == 0 ? 0 : offsets[i]);
  };
  Arrangement arranged;
  for (const Tensor& input : inputs) {
    arranged.inputs.push_back(view(input, all));
  }
  for (const Tensor& output : outputs) {
    arranged.outputs.push_back(view(output, kept));
  }
  for (std::int64_t k = 0; k < std::ssize(kept); ++k) {
    arranged.axes.kept.push_back(k + (is_kept_last ? std::ssize(reduced) : 0));
    arranged.axes.written.push_back(k);
  }
  for (std::int64_t k = 0; k < std::ssize(reduced); ++k) {
    arranged.axes.reduced.push_back(k + (is_kept_last ? 0 : std::ssize(kept)));
  }
  return arranged;
}

VectorSizes choose_vectors(const Arrangement& arranged, VectorSizes widest, int fields) {
  if (arranged.ends_with_kept_axis()) {
    const bool is_small = arranged.inputs.front().size() < small_input;
    const auto room = static_cast<unsigned>(
        std::max((is_small ? most_fields_if_small : most_fields_across) / fields, 1));
    const int lanes =
        std::min({widest.input, most_lanes_across, static_cast<int>(std::bit_floor(room))});
    return {.input = lanes, .output = std::gcd(lanes, widest.output)};
  }
  const std::int64_t outputs = std::max<std::int64_t>(arranged.outputs.front().size(), 1);
  const std::int64_t loads = arranged.inputs.front().size() / outputs / widest.input;
  const std::size_t bytes = widest.input * size_of(arranged.inputs.front().dtype());
  const int rows = std::min(
      rows_of_a_job, static_cast<int>(widest_access / size_of(arranged.outputs.front().dtype())));
  return {.input = widest.input,
          .output = loads == 1 && bytes == widest_access && widest.output >= rows ? rows : 1};
}

} // namespace kiln::detail

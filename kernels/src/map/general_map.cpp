// A layout takes the first form that fits it, and the last fits them all.
#include "kernels/src/map/general_map.hpp"

#include <kiln/runtime/layout.hpp>

namespace kiln::detail {
namespace {

class GeneralMap {
public:
  GeneralMap(const Stream& stream, const MapKernels& kernels,
             const std::function<KeyedFunction(int)>& function)
      : stream_(stream), kernels_(kernels), function_(function) {}

  void launch_fitting(const BroadcastLayout& layout) const {
    const int rank = layout.shape().size();
    if (is_dense(layout)) {
      return launch_dense(layout);
    }
    if (rank <= tiled_rank && has_one_tensor(layout) && suits_tiles(layout)) {
      return launch_tiles(layout.strided(tiled_rank));
    }
    launch_strided(layout.strided(*std::ranges::lower_bound(strided_ranks, rank)));
  }

  void launch_all(const BroadcastLayout& layout) const {
    const BroadcastLayout dense = specimen_of(layout, {0, 1});
    launch_dense(dense);
    if (has_one_tensor(layout)) {
      launch_tiles(specimen_of(layout, {1, 0}).strided(tiled_rank));
    }
    for (const int rank : strided_ranks) {
      launch_strided(dense.strided(rank));
    }
  }

private:
  static constexpr int units = 256;
  /// A unit has 32 bytes of vectors in flight, or four elements.
  static constexpr int dense_unroll = 2;
  static constexpr int strided_unroll = 4;
  /// Each axis but the first costs a division for each element.
  static constexpr std::array strided_ranks{2, 4, max_rank};
  static constexpr int tiled_rank = 4;
  static constexpr TileShape tile{.rows = 32, .columns = 64};
  /// With a shorter side, most of a tile would be empty.
  static constexpr std::int64_t least_tiled_side = 16;

  static std::vector<Tensor> tensors_of(const BroadcastLayout& layout) {
    std::vector<Tensor> tensors = tensors_among(layout.inputs());
    tensors.insert(tensors.end(), layout.outputs().begin(), layout.outputs().end());
    return tensors;
  }

  static int widest_lanes(const BroadcastLayout& layout) {
    std::size_t bytes = 1;
    for (const Tensor& tensor : tensors_of(layout)) {
      bytes = std::max(bytes, size_of(tensor.dtype()));
    }
    return static_cast<int>(widest_access / bytes);
  }

  static bool is_dense(const BroadcastLayout& layout) {
    const int lanes = widest_lanes(layout);
    return std::ranges::all_of(tensors_of(layout), [&](const Tensor& tensor) {
      return layout.transfer_of(tensor, lanes) == Transfer::Dense;
    });
  }

  /// With more inputs, each choice of those that are turned would be a kernel.
  static bool has_one_tensor(const BroadcastLayout& layout) {
    return tensors_of(layout).size() == layout.outputs().size() + 1;
  }

  static bool suits_tiles(const BroadcastLayout& layout) {
    const std::optional<int> axis = find_row_axis(layout);
    return axis && std::min(layout.shape()[*axis], layout.shape()[-1]) >= least_tiled_side;
  }

  /// Square tensors of the same dtypes, with the inputs' axes in this order.
  [[nodiscard]] BroadcastLayout specimen_of(const BroadcastLayout& layout, const Dims& axes) const {
    const Dims shape{tile.columns, tile.columns};
    std::vector<TensorOrScalar> inputs = layout.inputs();
    for (TensorOrScalar& input : inputs) {
      if (auto* tensor = std::get_if<Tensor>(&input)) {
        *tensor = stream_.empty(tensor->dtype(), shape).permute(axes);
      }
    }
    std::vector<Tensor> outputs = layout.outputs();
    for (Tensor& output : outputs) {
      output = stream_.empty(output.dtype(), shape);
    }
    return {inputs, outputs, shape};
  }

  void launch_dense(const BroadcastLayout& layout) const {
    launch_flat(layout.with_tails(), widest_lanes(layout), dense_unroll);
  }

  void launch_strided(const BroadcastLayout& layout) const {
    launch_flat(layout, 1, strided_unroll);
  }

  void launch_flat(const BroadcastLayout& layout, int lanes, int unroll) const {
    const std::int64_t cubes = ceil_div(layout.size(), std::int64_t{lanes} * units * unroll);
    kernels_.launch(stream_, layout,
                    {.lanes = lanes, .units = units, .cubes = cubes, .unroll = unroll},
                    function_(lanes));
  }

  void launch_tiles(const BroadcastLayout& layout) const {
    const int row_axis = find_row_axis(layout).value_or(0);
    kernels_.launch(stream_, layout,
                    {.routine = MapRoutine::Tiles,
                     .units = units,
                     .cubes = count_tiles(layout, row_axis, tile),
                     .tile = tile,
                     .row_axis = row_axis},
                    function_(1));
  }

  const Stream& stream_;
  const MapKernels& kernels_;
  const std::function<KeyedFunction(int)>& function_;
};

} // namespace

void launch_general_map(const Stream& stream, const MapKernels& kernels,
                        const BroadcastLayout& layout,
                        const std::function<KeyedFunction(int lanes)>& function, Forms forms) {
  const GeneralMap map(stream, kernels, function);
  if (forms == Forms::All) {
    map.launch_all(layout);
  } else if (layout.size() > 0) {
    map.launch_fitting(layout);
  }
}

} // namespace kiln::detail

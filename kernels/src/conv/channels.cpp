// A vector of channels holds whole groups, so a shuffle brings each unit any input of its own
// group.
#include "kernels/src/conv/groups.hpp"
#include "kernels/src/matmul/cpu_products.hpp"

#include <kiln/frontend/plane.hpp>

#include <map>

namespace kiln::detail::conv {
namespace {

/// A row of taps is unrolled over a patch, and over a group's inputs.
constexpr std::int64_t most_row_products = 48;
constexpr int widest_patch = 8;
/// The weights of a cube's channels should stay in L1.
constexpr std::int64_t usual_weight_bytes = 24 << 10;
constexpr std::int64_t most_weight_bytes = 256 << 10;
constexpr std::int64_t most_slice_channels = 256;
/// With fewer cubes for each thread, those that end first would idle for long.
constexpr int cubes_per_thread = 6;

std::int64_t weight_bytes_per_channel(const Problem& problem) {
  return tap_count(problem.window) * problem.group_inputs() *
         static_cast<std::int64_t>(size_of(sum_dtype(problem.dtype())));
}

class ChannelsKernel {
public:
  ChannelsKernel(Scope& s, const In<Number>& x, const Patches& patches, const PatchShape& shape,
                 int group_channels, const Window& window)
      : s_(s), x_(x), patches_(patches), shape_(shape), group_channels_(group_channels),
        window_(window), units_(static_cast<int>(s.cube_dim().x)),
        left_(first_channel(s, patches, shape)), columns_(min(x.shape(-1) - left_, shape.channels)),
        weights_(s.shared(sum_dtype(x.dtype()), tap_count(window) * group_channels * shape.channels,
                          {.name = "weights"})),
        sums_(s.shared(weights_.dtype(), std::int64_t{shape.width} * shape.channels,
                       {.name = "sums"})) {}

  void expand(const In<Number>& weights, const matmul::Epilogue& epilogue) const {
    const matmul::TileEpilogue finisher = slice_epilogue(s_, epilogue, patches_, shape_);
    finisher.fill_stages();
    stage_weights(weights);
    for (const Int i : s_.range(s_.unit_pos(), sums_.len(), units_)) {
      sums_[i] = 0; // An odd last channel is finished in a pair.
    }
    s_.barrier();
    const Int chunks = s_.cube_count() / patches_.slices;
    const Int each = ((patches_.count - 1) / chunks) + 1;
    const Int first = s_.cube_pos() / patches_.slices * each;
    const Int zero = s_.constant(0, index_type);
    for (const Int number : s_.range(first, min(first + each, patches_.count))) {
      const Patch patch(patches_, shape_, number);
      for (const Int column : s_.range(0, columns_, units_)) {
        add_all_taps(patch, column);
      }
      write_sums(s_, finisher, sums_, zero, shape_.channels, patch.row(zero, zero, finisher),
                 patch.width_inside(), columns_);
    }
  }

private:
  /// The first channel of the vector at a column of the slice. The last vector of all moves back,
  /// so that it is whole.
  [[nodiscard]] Int vector_start(const Int& column) const {
    return min(left_ + column, x_.shape(-1) - units_);
  }

  /// As [vectors, taps, inputs, units].
  void stage_weights(const In<Number>& weights) const {
    const std::int64_t taps = tap_count(window_);
    for (const Int column : s_.range(0, columns_, units_)) {
      const Int output = (vector_start(column) + s_.unit_pos()) * weights.stride(0);
      for (const Int tap : s_.range(taps)) {
        for (const Int input : s_.range(group_channels_)) {
          const Int from = tap_offset(weights, window_, tap) + (input * weights.stride(-1));
          weights_[weight_place(column, tap) + (input * units_)] =
              cast(weights[output + from], weights_.dtype());
        }
      }
    }
  }

  [[nodiscard]] Int weight_place(const Int& column, const Int& tap) const {
    return (((column * tap_count(window_)) + (tap * units_)) * group_channels_) + s_.unit_pos();
  }

  void add_all_taps(const Patch& patch, const Int& column) const {
    const Int start = vector_start(column);
    auto sums = vars(shape_.width, s_.constant(0, weights_.dtype()));
    for (const Int deep : s_.range(window_[0].filter)) {
      const auto plane =
          offset_along(x_, 0, patch.origin(window_, 0) + (deep * window_[0].dilation));
      for (const Int down : s_.range(window_[1].filter)) {
        const auto row =
            offset_along(x_, 1, patch.origin(window_, 1) + (down * window_[1].dilation));
        const Int line = (patch.image() * x_.stride(0)) + plane.subscript + row.subscript + start;
        const Int first_tap = ((deep * window_[1].filter) + down) * window_[2].filter;
        add_row_of_taps(sums, patch, {line, plane.is_inside & row.is_inside},
                        weight_place(column, first_tap));
      }
    }
    const Int own = start + s_.unit_pos() - left_;
    s_.if_(own >= column, [&] {
      for (int pixel = 0; pixel < shape_.width; ++pixel) {
        sums_[own + (pixel * shape_.channels)] = sums[pixel];
      }
    });
  }

  /// Loads each pixel of a line once, and uses it for every tap that meets it.
  void add_row_of_taps(std::deque<Var<Number>>& sums, const Patch& patch, const GuardedOffset& line,
                       const Int& first_weight) const {
    const WindowAxis& across = window_[2];
    std::map<std::int64_t, std::vector<std::pair<int, int>>> uses_by_distance;
    for (int pixel = 0; pixel < shape_.width; ++pixel) {
      for (int tap = 0; tap < across.filter; ++tap) {
        uses_by_distance[(pixel * across.stride) + (tap * across.dilation)].emplace_back(pixel,
                                                                                         tap);
      }
    }
    const Int unit = s_.unit_pos();
    const Number zero = s_.constant(0, x_.dtype());
    for (const auto& [distance, uses] : uses_by_distance) {
      const auto at = offset_along(x_, 2, patch.origin(window_, 2) + distance);
      const Int subscript = line.subscript + at.subscript + unit;
      const Number loaded =
          cast(s_.guard(line.is_inside & at.is_inside, zero, [&] { return x_[subscript]; }),
               weights_.dtype());
      for (int input = 0; input < group_channels_; ++input) {
        const Number value = group_channels_ == 1
                                 ? loaded
                                 : plane_shuffle(loaded, (unit & -group_channels_) + input);
        for (const auto& [pixel, tap] : uses) {
          const Number weight =
              weights_[first_weight + (((tap * group_channels_) + input) * units_)];
          sums[pixel] = matmul::accumulated(sums[pixel], value * weight);
        }
      }
    }
  }

  Scope& s_;
  const In<Number>& x_;
  const Patches& patches_;
  const PatchShape& shape_;
  int group_channels_;
  const Window& window_;
  int units_;
  /// The cube's first channel, and how many it has.
  Int left_;
  Int columns_;
  Shared<Number> weights_;
  Shared<Number> sums_;
};

} // namespace

void channels_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                     const Patches& patches, const GroupTiling& tiling, const Window& window) {
  ChannelsKernel(s, x, patches, tiling.patch, tiling.group_channels, window)
      .expand(weights, epilogue);
}

int channel_units(const Target& target, StorageType dtype) {
  return matmul::CpuArithmetic(target, dtype).units;
}

std::string_view obstacle_to_channels(const Target& target, const Problem& problem) {
  if (!target.is_cpu()) {
    return "channels is for the cpu";
  }
  const int units = channel_units(target, problem.dtype());
  const std::int64_t inputs = problem.group_inputs();
  if (inputs < 1 || inputs != problem.group_outputs() || units % inputs != 0 ||
      problem.x.shape(-1) < units || problem.x.strides()[-1] != 1) {
    return "channels takes an input whose channels are neighbours and fill a vector, in groups "
           "that divide one, with as many outputs as inputs";
  }
  return problem.window.back().filter * inputs > most_row_products ||
                 weight_bytes_per_channel(problem) * 2 * units > most_weight_bytes
             ? "channels takes no filter so large"
             : "";
}

GroupTiling plan_channels(const Target& target, const Problem& problem) {
  const std::int64_t pair = std::int64_t{2} * channel_units(target, problem.dtype());
  const std::int64_t room =
      std::clamp(usual_weight_bytes / weight_bytes_per_channel(problem), pair, most_slice_channels);
  const std::int64_t channels = problem.x.shape(-1);
  const std::int64_t slice = ceil_div(channels, ceil_div(channels, room / pair * pair));
  const std::int64_t width = std::max<std::int64_t>(problem.result.out.shape(-2), 1);
  return {{.width = static_cast<int>(ceil_div(width, ceil_div(width, widest_patch))),
           .channels = static_cast<int>(round_up(slice, pair)),
           .residency = cubes_per_thread,
           .units = channel_units(target, problem.dtype())},
          static_cast<int>(problem.group_inputs())};
}

} // namespace kiln::detail::conv

// The CPU's routine for small groups. A cube's units stand along the channels of a row of pixels. A
// vector holds whole groups, so a shuffle brings each unit any input of its own group.
#include "kernels/src/conv/plan.hpp"
#include "kernels/src/matmul/kernels.hpp"

#include <kiln/frontend/plane.hpp>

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

class ChannelsKernel : PatchCube {
public:
  explicit ChannelsKernel(const PatchCube& cube)
      : PatchCube(cube), left_(first_channel()),
        columns_(min(x.shape(-1) - left_, tiling.channels)),
        staged_(s.shared(sum_dtype(x.dtype()),
                         tap_count(window) * tiling.group_inputs * tiling.channels,
                         {.name = "weights"})),
        sums_(s.shared(staged_.dtype(), std::int64_t{tiling.width} * tiling.channels,
                       {.name = "sums"})) {}

  void expand() const {
    const TileEpilogue finisher = slice_epilogue();
    finisher.fill_stages();
    stage_weights();
    for (const Int i : s.range(s.unit_pos(), sums_.len(), tiling.units)) {
      sums_[i] = 0; // An odd last channel is finished in a pair.
    }
    s.barrier();
    const Int chunks = s.cube_count() / patches.slices;
    const Int each = ((patches.count - 1) / chunks) + 1;
    const Int first = s.cube_pos() / patches.slices * each;
    const Int zero = s.constant(0, index_type);
    for (const Int number : s.range(first, min(first + each, patches.count))) {
      const Patch patch(*this, number);
      for (const Int column : s.range(0, columns_, tiling.units)) {
        add_all_taps(patch, column);
      }
      write_sums(s, finisher, sums_, zero, tiling.channels, patch.row(zero, zero, finisher),
                 patch.width_inside(), columns_);
    }
  }

private:
  /// The first channel of the vector at a column of the slice. The last vector of all moves back,
  /// so that it is whole.
  [[nodiscard]] Int vector_start(const Int& column) const {
    return min(left_ + column, x.shape(-1) - tiling.units);
  }

  /// As [vectors, taps, inputs, units].
  void stage_weights() const {
    const std::int64_t taps = tap_count(window);
    for (const Int column : s.range(0, columns_, tiling.units)) {
      const Int output = (vector_start(column) + s.unit_pos()) * weights.stride(0);
      for (const Int tap : s.range(taps)) {
        for (const Int input : s.range(tiling.group_inputs)) {
          const Int from = tap_offset(tap) + (input * weights.stride(-1));
          staged_[weight_place(column, tap) + (input * tiling.units)] =
              cast(weights[output + from], staged_.dtype());
        }
      }
    }
  }

  [[nodiscard]] Int weight_place(const Int& column, const Int& tap) const {
    return (((column * tap_count(window)) + (tap * tiling.units)) * tiling.group_inputs) +
           s.unit_pos();
  }

  void add_all_taps(const Patch& patch, const Int& column) const {
    const Int start = vector_start(column);
    auto sums = vars(tiling.width, s.constant(0, staged_.dtype()));
    for (const Int deep : s.range(window[0].filter)) {
      const auto plane = patch.along(0, deep * window[0].dilation);
      for (const Int down : s.range(window[1].filter)) {
        const auto row = patch.along(1, down * window[1].dilation);
        const Int line = patch.image_offset() + plane.subscript + row.subscript + start;
        const Int first_tap = ((deep * window[1].filter) + down) * window[2].filter;
        add_row_of_taps(sums, patch, {line, plane.is_inside & row.is_inside},
                        weight_place(column, first_tap));
      }
    }
    const Int own = start + s.unit_pos() - left_;
    s.if_(own >= column, [&] {
      for (int pixel = 0; pixel < tiling.width; ++pixel) {
        sums_[own + (pixel * tiling.channels)] = sums[pixel];
      }
    });
  }

  /// Loads each pixel of a line once, and uses it for every tap that meets it.
  void add_row_of_taps(std::deque<Var<Number>>& sums, const Patch& patch, const GuardedOffset& line,
                       const Int& first_weight) const {
    const WindowAxis& across = window[2];
    const Int unit = s.unit_pos();
    const Number zero = s.constant(0, x.dtype());
    for (const auto& [distance, uses] : taps_by_distance(across, tiling.width, across.filter)) {
      const auto at = offset_along(2, patch.origin(2) + distance);
      const Int subscript = line.subscript + at.subscript + unit;
      const Number loaded =
          cast(s.guard(line.is_inside & at.is_inside, zero, [&] { return x[subscript]; }),
               staged_.dtype());
      for (int input = 0; input < tiling.group_inputs; ++input) {
        const Number value = tiling.group_inputs == 1
                                 ? loaded
                                 : plane_shuffle(loaded, (unit & -tiling.group_inputs) + input);
        for (const auto& [pixel, tap] : uses) {
          const Number weight =
              staged_[first_weight + (((tap * tiling.group_inputs) + input) * tiling.units)];
          sums[pixel] = add_wrapping(sums[pixel], value * weight);
        }
      }
    }
  }

  /// The cube's first channel, and how many it has.
  Int left_;
  Int columns_;
  Shared<Number> staged_;
  Shared<Number> sums_;
};

} // namespace

void expand_channels(const PatchCube& cube) { ChannelsKernel(cube).expand(); }

std::string_view obstacle_to_channels(const Target& target, const Problem& problem) {
  if (!target.is_cpu()) {
    return "channels is for the cpu";
  }
  const int units = matmul::CpuArithmetic(target, problem.dtype()).units;
  const std::int64_t inputs = problem.group_inputs();
  if (inputs < 1 || inputs != problem.group_outputs() || units % inputs != 0 ||
      problem.x.shape(-1) < units || problem.x.strides()[-1] != 1) {
    return "channels takes an input whose channels are neighbours and fill a vector, in groups "
           "that divide one, with as many outputs as inputs";
  }
  return problem.window.back().filter * inputs > most_row_products ||
                 staged_bytes_per_channel(problem) * 2 * units > most_weight_bytes
             ? "channels takes no filter so large"
             : "";
}

PatchTiling plan_channels(const Target& target, const Problem& problem) {
  const int units = matmul::CpuArithmetic(target, problem.dtype()).units;
  const std::int64_t pair = std::int64_t{2} * units;
  const std::int64_t room =
      std::clamp(usual_weight_bytes / staged_bytes_per_channel(problem), pair, most_slice_channels);
  const std::int64_t slice = even_part(problem.x.shape(-1), room / pair * pair);
  return {.width = static_cast<int>(even_part(problem.result.out.shape(-2), widest_patch)),
          .channels = static_cast<int>(round_up(slice, pair)),
          .group_inputs = static_cast<int>(problem.group_inputs()),
          .residency = cubes_per_thread,
          .units = units};
}

} // namespace kiln::detail::conv

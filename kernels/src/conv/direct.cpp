// The direct routine, for groups too small for the tensor cores, where memory sets the pace. A unit
// loads each pixel that its patch needs once, and uses it for every tap that meets it.
#include "kernels/src/conv/plan.hpp"
#include "kernels/src/matmul/kernels.hpp"

#include <numeric>

namespace kiln::detail::conv {
namespace {

/// With more channels in a group, the padded tiles of the tensor cores are faster.
constexpr std::int64_t most_group_channels = 16;
/// This limit leaves room for the bias stages, and for two cubes on any GPU.
constexpr std::int64_t most_staged_bytes = 28 << 10;
/// The registers for the pixels, and for the sums, out of the 128 that each unit has when two cubes
/// are resident.
constexpr std::int64_t pixel_registers = 48;
constexpr std::int64_t sum_registers = 32;
/// Unrolling more gives little more reuse.
constexpr std::int64_t most_tap_rows = 3;
constexpr std::int64_t most_tap_columns = 7;

Sources sources_of(const Problem& problem, int lanes) {
  if (problem.group_inputs() == 1 && problem.group_outputs() == 1 &&
      allows_vector(problem.x, lanes)) {
    return Sources::SameVector;
  }
  return problem.groups == 1 || problem.group_outputs() % lanes == 0 ? Sources::SameGroup
                                                                     : Sources::Scattered;
}

int input_lanes(const Problem& problem, const DirectTiling& own) {
  constexpr int most_inputs = 4; // More would unroll too many products.
  switch (own.sources) {
  case Sources::SameVector: return own.lanes;
  case Sources::SameGroup:
    return std::gcd(std::gcd(static_cast<int>(problem.group_inputs()), most_inputs),
                    widest_vector(problem.x));
  default: return 1;
  }
}

/// The widest slice that has room and adds the least padding. Each starts at a whole sector.
int choose_channels(const Problem& problem, const DirectTiling& own) {
  // Each cube first stages its slice's weights, and a small image has few patches to repay that.
  constexpr std::int64_t small_image_pixels = 256;
  const Dims& shape = problem.result.out.shape();
  const std::int64_t most = shape[-3] * shape[-2] <= small_image_pixels ? 32 : 64;
  constexpr std::int64_t sector = 16;
  const std::int64_t room =
      std::min(most_staged_bytes / staged_bytes_per_channel(problem), most) / own.lanes * own.lanes;
  if (!own.channels_adjoin) {
    return own.lanes;
  }
  const std::int64_t even = even_part(problem.weights.shape(0), room);
  const std::int64_t multiple = even > sector ? sector : own.lanes;
  return static_cast<int>(std::min(round_up(even, multiple), room));
}

std::int64_t registers_of_sums(const Problem& problem, int height, int width, int lanes) {
  return std::int64_t{height} * width * lanes * (problem.dtype() == f64 ? 2 : 1);
}

/// Whether a unit loops over the filter's rows, and so shares pixels only along a row of its patch.
bool is_by_rows(const Problem& problem, const DirectTiling& own) {
  return own.channels_adjoin && problem.window[1].filter > most_tap_rows;
}

/// Gives each unit the largest patch whose pixels fit its registers.
void choose_patch(const Problem& problem, PatchTiling& tiling) {
  DirectTiling& own = tiling.direct;
  const std::int64_t loads = own.sources == Sources::Scattered ? own.lanes : 1;
  const std::int64_t each = loads * ceil_div(bytes_of(own.input_lanes, problem.dtype()), 4);
  const auto fits = [&](int height, int width) {
    const Dims& shape = problem.result.out.shape();
    return height < 2 * shape[-3] && width < 2 * shape[-2] &&
           registers_of_sums(problem, height, width, own.lanes) <= sum_registers &&
           each * std::ssize(taps_by_distance(problem.window[1], height, own.tap_rows)) *
                   std::ssize(taps_by_distance(problem.window[2], width, own.tap_columns)) <=
               pixel_registers;
  };
  if (!fits(1, 1)) {
    own.tap_rows = 1;
  }
  for (int round = 0; round < 3; ++round) {
    // Where neighbouring units take neighbouring patches, wide ones would scatter their loads.
    const bool may_widen = own.channels_adjoin || tiling.width == 1;
    tiling.width *= may_widen && fits(tiling.height, 2 * tiling.width) ? 2 : 1;
    tiling.height *= !is_by_rows(problem, own) && fits(2 * tiling.height, tiling.width) ? 2 : 1;
  }
}

using matmul::subscript_in;

/// How far an output's tap lies from the first tap of the patch's first output.
std::int64_t distance(const WindowAxis& along, int output, int tap) {
  return (output * along.stride) + (tap * along.dilation);
}

/// The input's pixels by their distances down and across.
using Pixels = std::map<std::pair<std::int64_t, std::int64_t>, std::vector<Number>>;

class DirectKernel : PatchCube {
public:
  explicit DirectKernel(const PatchCube& cube)
      : PatchCube(cube), own_(tiling.direct), vectors_(tiling.channels / own_.lanes),
        vector_(own_.channels_adjoin ? s.unit_pos() % vectors_ : s.unit_pos() / tiling.at_once),
        staged_(s.shared(sum_dtype(x.dtype()), tap_count(window) * tiling.group_inputs * vectors_,
                         {.vector_size = own_.lanes, .name = "weights"})) {}

  void expand() const {
    const TileEpilogue finisher = slice_epilogue();
    stage_weights();
    finisher.fill_stages();
    s.barrier();

    const int patches_per_cube = tiling.at_once;
    const Int patch_in_cube =
        own_.channels_adjoin ? s.unit_pos() / vectors_ : s.unit_pos() % patches_per_cube;
    const Int first = (s.cube_pos() / patches.slices * patches_per_cube) + patch_in_cube;
    const Int count = select(s.unit_pos() < patches_per_cube * vectors_, patches.count, 0);
    for (const Int number :
         s.range(first, count, s.cube_count() / patches.slices * patches_per_cube).unroll(1)) {
      const Patch patch(*this, number);
      const Local<Number> sums =
          s.local(staged_.dtype(), std::int64_t{tiling.height} * tiling.width,
                  {.vector_size = own_.lanes, .name = "sums"});
      for (int i = 0; i < sums.len(); ++i) {
        sums[i] = 0;
      }
      add_all_taps(sums, patch);
      for (int i = 0; i < sums.len(); ++i) {
        const Int pixel = s.constant(i, index_type);
        finisher.write(sums[i], patch.row(pixel / tiling.width, pixel % tiling.width, finisher),
                       vector_ * own_.lanes);
      }
    }
  }

private:
  /// The result's channel in a lane of one of the cube's vectors, or the last.
  [[nodiscard]] Int output(const Int& vector, int lane) const {
    return min(first_channel() + (vector * own_.lanes) + lane, weights.shape(0) - 1);
  }

  /// As [taps, inputs, vectors], in the dtype of the sums.
  void stage_weights() const {
    for (const Int i : s.range(s.unit_pos(), staged_.len(), patch_units).unroll(2)) {
      const Int row = i / vectors_;
      const Int start =
          tap_offset(row / tiling.group_inputs) + (row % tiling.group_inputs * weights.stride(-1));
      std::vector<Number> elements;
      elements.reserve(own_.lanes);
      for (int lane = 0; lane < own_.lanes; ++lane) {
        elements.push_back(weights[start + (output(i % vectors_, lane) * weights.stride(0))]);
      }
      staged_[i] = cast(join(elements), staged_.dtype());
    }
  }

  /// The channels of a group that one load brings.
  [[nodiscard]] int inputs_at_once() const {
    return own_.sources == Sources::SameGroup ? x.vector_size() : 1;
  }

  /// Where each of the loads for one pixel starts, among the input's channels.
  [[nodiscard]] std::vector<Int> sources(const Int& input) const {
    if (own_.sources == Sources::SameVector) {
      return {output(vector_, own_.lanes - 1) - (own_.lanes - 1)};
    }
    const int lanes = own_.sources == Sources::SameGroup ? 1 : own_.lanes;
    std::vector<Int> channels;
    channels.reserve(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      channels.push_back((output(vector_, lane) / patches.group_outputs * tiling.group_inputs) +
                         input);
    }
    return channels;
  }

  /// What a coordinate along a spatial axis adds to a subscript.
  [[nodiscard]] GuardedOffset along(int axis, const Int& coordinate) const {
    const GuardedOffset guarded = offset_along(axis, coordinate);
    return {subscript_in(x, guarded.subscript, s.constant(0, index_type)), guarded.is_inside};
  }

  /// All that the unrolled taps from `tap` need. They are loaded before any is used.
  [[nodiscard]] Pixels load_pixels(const Patch& patch, const std::vector<Int>& tap,
                                   const Int& input) const {
    const auto origin = [&](int axis) {
      return patch.origin(axis) + (tap[axis] * window[axis].dilation);
    };
    Pixels pixels;
    const Number zero = s.constant(0, x.dtype(), x.vector_size());
    const GuardedOffset plane = along(0, origin(0));
    const std::vector<Int> channels = sources(input);
    for (const auto& down : taps_by_distance(window[1], tiling.height, own_.tap_rows)) {
      for (const auto& across : taps_by_distance(window[2], tiling.width, own_.tap_columns)) {
        const GuardedOffset row = along(1, origin(1) + down.first);
        const GuardedOffset column = along(2, origin(2) + across.first);
        for (const Int& channel : channels) {
          const Int start = subscript_in(x, patch.image_offset(), channel) + plane.subscript;
          const Int at = (start + row.subscript) + column.subscript;
          pixels[{down.first, across.first}].push_back(s.guard(
              (plane.is_inside & row.is_inside) & column.is_inside, zero, [&] { return x[at]; }));
        }
      }
    }
    return pixels;
  }

  void add_unrolled_taps(const Local<Number>& sums, const Patch& patch, const std::vector<Int>& tap,
                         const Int& input) const {
    const Pixels pixels = load_pixels(patch, tap, input);
    const Int first_tap = (((tap[0] * window[1].filter) + tap[1]) * window[2].filter) + tap[2];
    const Int first = (((first_tap * tiling.group_inputs) + input) * vectors_) + vector_;
    for (int t = 0; t < own_.tap_rows * own_.tap_columns; ++t) {
      const int down = t / own_.tap_columns;
      const int across = t % own_.tap_columns;
      const std::int64_t later_taps = (down * window[2].filter) + across;
      for (int c = 0; c < inputs_at_once(); ++c) {
        const Number weight =
            staged_[first + (((later_taps * tiling.group_inputs) + c) * vectors_)];
        for (int i = 0; i < sums.len(); ++i) {
          const Number pixel = join(pixels.at({distance(window[1], i / tiling.width, down),
                                               distance(window[2], i % tiling.width, across)}));
          const Number values =
              cast(inputs_at_once() == 1 ? pixel : lane(pixel, c), weight.dtype());
          sums[i] = fma(values.as<Float>(), weight.as<Float>(), Number(sums[i]).as<Float>());
        }
      }
    }
  }

  void add_all_taps(const Local<Number>& sums, const Patch& patch) const {
    const int inputs = tiling.group_inputs / inputs_at_once();
    const std::int64_t columns = window[2].filter / own_.tap_columns;
    const std::int64_t rows = window[1].filter / own_.tap_rows;
    for (const Int round : s.range(window[0].filter * rows * columns * inputs).unroll(1)) {
      const Int tap = round / inputs;
      add_unrolled_taps(sums, patch, {tap / columns / rows, tap / columns % rows, tap % columns},
                        round % inputs * inputs_at_once());
    }
  }

  const DirectTiling& own_;
  /// The vectors across the cube's channels, and the unit's own among those.
  int vectors_;
  Int vector_;
  Shared<Number> staged_;
};

} // namespace

std::string_view obstacle_to_direct(const Problem& problem) {
  if (problem.group_inputs() < 1 || problem.group_inputs() > most_group_channels) {
    return "direct takes 1 to 16 input channels in each group";
  }
  return 2 * staged_bytes_per_channel(problem) <= most_staged_bytes
             ? ""
             : "direct has no room for the weights of so large a filter";
}

bool suits_direct(const matmul::Planning& planning, const Problem& problem) {
  // On a CPU, `panels` gains once a group's outputs fill half of a vector.
  const bool fills_vectors =
      planning.target.is_cpu() && planning.constraints.lanes.value_or(1) == 1 &&
      problem.group_inputs() > 1 &&
      2 * problem.group_outputs() >= matmul::CpuArithmetic(planning.target, problem.dtype()).units;
  return !fills_vectors && (problem.group_outputs() <= most_group_channels ||
                            (problem.group_inputs() == 1 && problem.groups > 1));
}

PatchTiling plan_direct(const matmul::Planning& planning, const Problem& problem,
                        const DirectKnobs& knobs) {
  planning.refuse_for(obstacle_to_direct(problem));
  const auto unrolled = [](const WindowAxis& along, std::int64_t most) {
    return static_cast<int>(along.filter <= most ? along.filter : 1);
  };
  PatchTiling tiling{.group_inputs = static_cast<int>(problem.group_inputs())};
  DirectTiling& own = tiling.direct;
  own.tap_rows = unrolled(problem.window[1], most_tap_rows);
  own.tap_columns = unrolled(problem.window[2], most_tap_columns);
  own.channels_adjoin = has_channels_innermost(problem.x);
  const std::int64_t room = most_staged_bytes / staged_bytes_per_channel(problem);
  const bool takes_four = own.channels_adjoin && room >= 4 && problem.weights.shape()[0] > 2 &&
                          problem.dtype() != f64 && sources_of(problem, 4) != Sources::Scattered;
  const bool takes_eight = is_by_rows(problem, own) && room >= 8 && size_of(problem.dtype()) == 2 &&
                           !planning.target.is_cpu() && !knobs.height && !knobs.width &&
                           !planning.constraints.lanes &&
                           sources_of(problem, 8) == Sources::SameVector;
  const int fewer = takes_four ? 4 : 2;
  own.lanes = planning.pick(knobs.lanes, "lanes", takes_eight ? 8 : fewer, {2, 4, 8});
  planning.require(own.lanes <= room, "there is no room for the weights of so many lanes");
  own.sources = sources_of(problem, own.lanes);
  own.input_lanes = input_lanes(problem, own);
  tiling.channels = choose_channels(problem, own);
  tiling.at_once = patch_units / (tiling.channels / own.lanes); // The rest only help to stage.
  choose_patch(problem, tiling);
  tiling.height = planning.pick(knobs.height, "height", tiling.height, {1, 2, 4, 8});
  tiling.width = planning.pick(knobs.width, "width", tiling.width, {1, 2, 4, 8});
  planning.require(registers_of_sums(problem, tiling.height, tiling.width, own.lanes) <=
                       2 * sum_registers,
                   "the sums of that patch do not fit in registers");
  tiling.residency = planning.pick(knobs.cubes, "cubes", own.channels_adjoin ? 2 : 3, {1, 2, 3, 4});
  return tiling;
}

void expand_direct(const PatchCube& cube) { DirectKernel(cube).expand(); }

} // namespace kiln::detail::conv

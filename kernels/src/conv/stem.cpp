// The stem routine: a first layer, whose pixels are too short for any wide load. A cube stages the
// input under a patch once, and its units pick their fragments from there.
#include "kernels/src/conv/plan.hpp"

#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>

namespace kiln::detail::conv {
namespace {

/// A *slot* is what one unit holds of one row in a step of the tensor cores. A pixel is padded to
/// whole slots, and k counts the slots of each tap.
constexpr int slot_bytes = 8;
constexpr int slots_in_step = 4;
/// Longer pixels make good use of a step of the other routines.
constexpr std::int64_t most_slots = 4;
/// The steps along k are all unrolled.
constexpr std::int64_t most_steps = 40;
/// The registers for the next patch's input, and the steps whose fragments are held at once, at
/// four registers each. A unit has 128 registers when two cubes are resident.
constexpr std::int64_t input_registers = 36;
constexpr std::int64_t most_steps_in_round = 5;

std::int64_t slots_of(const Problem& problem) {
  return ceil_div(bytes_of(problem.group_inputs(), problem.dtype()), slot_bytes);
}

std::int64_t steps_of(const Problem& problem) {
  return ceil_div(tap_count(problem.window) * slots_of(problem), slots_in_step);
}

/// As near to a square as the result's height allows, since that has the least input. Its width is
/// a multiple of 16.
PatchTiling patch_of(const Problem& problem) {
  constexpr std::int64_t tallest = 16;
  const auto height =
      static_cast<int>(power_above(std::min(problem.result.out.shape(-3), tallest)));
  return {.height = height,
          .width = patch_units / height,
          .channels = problem.weights.shape()[0] > 32 ? 64 : 32,
          .group_inputs = static_cast<int>(problem.group_inputs())};
}

/// A store of what has been loaded, which waits until that has had time to arrive.
using DeferredCopy = std::function<void()>;

void run_deferred(const DeferredCopy& store) { store(); }

/// A plane holds the rows of a sum in bands of so many. Each unit has two, half a band apart.
constexpr int band_rows = 16;

/// The order of k is the kernel's own: each of the four units that share a row takes a whole slot,
/// with one load, and the weights are staged to match.
class StemKernel : PatchCube {
public:
  explicit StemKernel(const PatchCube& cube)
      : PatchCube(cube), slot_lanes_(slot_bytes / static_cast<int>(size_of(x.dtype()))),
        slots_(static_cast<int>(ceil_div(tiling.group_inputs, slot_lanes_))),
        steps_(static_cast<int>(ceil_div(tap_count(window) * slots_, slots_in_step))),
        steps_in_round_(static_cast<int>(even_part(steps_, most_steps_in_round))),
        input_rows_(static_cast<int>(positions_under(window[1], tiling.height))),
        input_columns_(static_cast<int>(positions_under(window[2], tiling.width))),
        pixels_(static_cast<int>(window[0].filter) * input_rows_ * input_columns_),
        team_(s.target().has(Feature::Warpgroups) ? TileTeam::Warpgroup : TileTeam::Plane),
        staged_(s, weights_config(), "weights"),
        input_(s.shared(x.dtype(), std::int64_t{2} * pixels_ * slots_,
                        {.vector_size = slot_lanes_, .name = "input"})) {}

  void expand() const {
    const Int first = s.cube_pos() / patches.slices;
    const Int stride = s.cube_count() / patches.slices;
    const TileEpilogue finisher = slice_epilogue();
    const int buffer_slots = pixels_ * slots_;
    Var buffer = s.constant(0, index_type);
    const std::vector<DeferredCopy> first_stores = load_input(first, buffer);
    stage_weights();
    finisher.fill_stages();
    std::ranges::for_each(first_stores, run_deferred);
    for (const Int number : s.range(first, patches.count, stride).unroll(1)) {
      s.barrier();
      const std::vector<DeferredCopy> stores =
          load_input(min(number + stride, patches.count - 1), buffer_slots - buffer);
      multiply(Patch(*this, number), buffer, finisher);
      std::ranges::for_each(stores, run_deferred);
      buffer = buffer_slots - buffer;
    }
  }

private:
  /// Each tile is a round's.
  [[nodiscard]] StageMemoryConfig weights_config() const {
    const int depth = steps_in_round_ * slots_in_step * slot_lanes_;
    const auto rounds = static_cast<int>(ceil_div(steps_, steps_in_round_));
    const int rows = tiling.channels;
    return {x.dtype(), rows, rounds * depth, rows, depth, MatrixOrder::RowMajor, Swizzle::Bytes32};
  }

  /// A step has the first halves of its four slots, and then their second halves.
  void stage_weights() const {
    constexpr int loads_in_flight = 4;
    const int halves = 2 * steps_;
    const int in_round = 2 * steps_in_round_;
    const Number zero = s.constant(0, x.dtype());
    for (const Int i :
         s.range(s.unit_pos(), tiling.channels * halves, patch_units).unroll(loads_in_flight)) {
      const Int output = min(first_channel() + (i / halves), weights.shape(0) - 1);
      const Int half = i % halves;
      std::vector<Number> elements;
      for (int lane = 0; lane < 2 * slot_lanes_; ++lane) {
        const Int slot = (half / 2 * slots_in_step) + (2 * lane / slot_lanes_);
        const Int tap = slot / slots_;
        const Int input = (slot % slots_ * slot_lanes_) + (half % 2 * (slot_lanes_ / 2)) +
                          (lane % (slot_lanes_ / 2));
        elements.push_back(
            s.guard((tap < tap_count(window)) & (input < tiling.group_inputs), zero, [&] {
              return weights[(output * weights.stride(0)) + tap_offset(tap) +
                             (input * weights.stride(-1))];
            }));
      }
      staged_.expand_get_tile(
          s, 0, {0, half / in_round})[{i / halves, half % in_round * 2 * slot_lanes_}] =
          join(elements);
    }
    if (team_ == TileTeam::Warpgroup) {
      proxy_fence(s);
    }
  }

  /// Starts to load the input under a patch, and gives the stores that put it in a buffer.
  [[nodiscard]] std::vector<DeferredCopy> load_input(const Int& number, const Int& buffer) const {
    const Patch patch(*this, number);
    const Number zero = s.constant(0, x.dtype());
    std::vector<DeferredCopy> stores;
    for (int done = 0; done < pixels_; done += patch_units) {
      const Int pixel = min(s.unit_pos() + done, pixels_ - 1);
      const Int line = pixel / input_columns_;
      const GuardedOffset plane = patch.along(0, line / input_rows_ * window[0].dilation);
      const GuardedOffset row = patch.along(1, line % input_rows_);
      const GuardedOffset column = patch.along(2, pixel % input_columns_);
      const Int start = patch.image_offset() + plane.subscript + row.subscript + column.subscript;
      std::vector<Number> elements;
      for (int input = 0; input < slots_ * slot_lanes_; ++input) {
        const auto load = [&] { return x[start + (input * x.stride(-1))]; };
        elements.push_back(
            input < tiling.group_inputs
                ? s.guard(plane.is_inside & row.is_inside & column.is_inside, zero, load)
                : zero);
      }
      stores.emplace_back([=, this] {
        s.if_(s.unit_pos() < pixels_ - done,
              [&] { store_pixel(buffer + (pixel * slots_), elements); });
      });
    }
    return stores;
  }

  void store_pixel(const Int& first_slot, std::span<const Number> elements) const {
    for (int slot = 0; slot < slots_; ++slot) {
      const auto lanes =
          elements.subspan(static_cast<std::size_t>(slot) * slot_lanes_, slot_lanes_);
      input_[first_slot + slot] = join(std::vector(lanes.begin(), lanes.end()));
    }
  }

  /// How far a slot of k lies in a buffer from the first of its pixel's window.
  [[nodiscard]] std::int64_t distance_of(std::int64_t slot) const {
    const std::int64_t tap = slot / slots_;
    const std::int64_t line = tap / window[2].filter;
    const std::int64_t row =
        (line / window[1].filter * input_rows_) + (line % window[1].filter * window[1].dilation);
    const std::int64_t column = tap % window[2].filter * window[2].dilation;
    return (((row * input_columns_) + column) * slots_) + (slot % slots_);
  }

  /// For one step and one band, whose upper row for this unit has its window at `start`.
  [[nodiscard]] Number load_fragment(const Int& start, int step) const {
    const std::int64_t first = std::int64_t{step} * slots_in_step;
    const std::int64_t left = (tap_count(window) * slots_) - first;
    const Int own_slot = s.unit_pos() & (slots_in_step - 1);
    // Few steps differ in these, so few registers hold them all.
    std::vector<Int> beyond{s.constant(0, index_type)};
    for (int other = 1; other < std::min<std::int64_t>(left, slots_in_step); ++other) {
      beyond.push_back(select(own_slot == other, distance_of(first + other) - distance_of(first),
                              beyond.back()));
    }
    const auto load = [&](int rows) -> Number {
      const Number slot = input_[(start + beyond.back()) +
                                 (distance_of(first) + (rows * window[2].stride * slots_))];
      return left < slots_in_step ? select(own_slot < left, slot, 0) : slot;
    };
    const Number upper = load(0);
    const Number lower = load(band_rows / 2);
    const int half = slot_lanes_ / 2;
    return join({lane_slice(upper, 0, half), lane_slice(lower, 0, half),
                 lane_slice(upper, half, slot_lanes_), lane_slice(lower, half, slot_lanes_)});
  }

  /// `pixel` is the first of the plane's bands in the patch.
  void add_products(const TileSum& sum, const Int& pixel, int bands, const Int& buffer) const {
    std::vector<Int> starts;
    for (int band = 0; band < bands; ++band) {
      const Int own = pixel + (band * band_rows) + (s.unit_pos_in_plane() / slots_in_step);
      const Int row = own / tiling.width * window[1].stride;
      const Int column = own % tiling.width * window[2].stride;
      starts.push_back(buffer + (((row * input_columns_) + column) * slots_));
    }
    for (int first = 0; first < steps_; first += steps_in_round_) {
      std::vector<Number> fragments;
      for (int step = first; step < std::min(first + steps_in_round_, steps_); ++step) {
        for (const Int& start : starts) {
          fragments.push_back(load_fragment(start, step));
        }
      }
      sum.expand_multiply(s, fragments, staged_.expand_get_tile(s, 0, {0, first / steps_in_round_}),
                          first > 0);
      sum.expand_wait(s);
    }
  }

  void multiply(const Patch& patch, const Int& buffer, const TileEpilogue& finisher) const {
    // A plane on its own takes two bands, so that it loads the weights half as often.
    const bool is_plane = team_ == TileTeam::Plane;
    const int bands = is_plane ? 2 : 1;
    const int team_planes = is_plane ? 1 : warpgroup_size / 32;
    const int rows = team_planes * bands * band_rows;
    const int at_once = patch_units / 32 * bands * band_rows;
    const int width = tiling.width;
    for (const Int first : s.range(0, tiling.height * width, at_once).unroll(1)) {
      const TileSum sum(s, team_, f32, rows, tiling.channels);
      add_products(sum, first + (s.plane_pos() * (bands * band_rows)), bands, buffer);
      const Int top = first + (s.plane_pos() / team_planes * rows);
      const auto row_of = [&](const Int& row) {
        return patch.row((top + row) / width, (top + row) % width, finisher);
      };
      sum.expand_for_each(
          s, finisher.run_length(),
          [&](const Number& pair, const Int& row, const Int& column) {
            return finisher.finish(pair, row_of(row), column);
          },
          [&](const Number& run, const Int& row, const Int& column) {
            finisher.store(run, row_of(row), column);
          });
    }
  }

  int slot_lanes_;
  /// The slots of a pixel.
  int slots_;
  /// The steps are taken in rounds, for each of which a unit loads its fragments first.
  int steps_;
  int steps_in_round_;
  /// The input under a patch, for each tap along the depth, and all its pixels.
  int input_rows_;
  int input_columns_;
  int pixels_;
  TileTeam team_;
  StageMemory<> staged_;
  /// Two buffers of those pixels' slots.
  Shared<Number> input_;
};

} // namespace

std::string_view obstacle_to_stem(const matmul::Planning& planning, const Problem& problem) {
  if (!planning.target.has(Feature::TensorCores)) {
    return "the cpu has no tensor cores";
  }
  if (!planning.has_tensor_cores()) {
    return "this GPU's tensor cores do not take that dtype, and f32 needs tf32";
  }
  if (problem.dtype() == f64) {
    return "stem takes no f64";
  }
  if (problem.groups > 1 || slots_of(problem) < 1 || slots_of(problem) > most_slots) {
    return "stem takes one group, with 1 to 32 bytes of channels";
  }
  if (steps_of(problem) > most_steps) {
    return "stem has no room for the weights of so large a filter";
  }
  const PatchTiling patch = patch_of(problem);
  const Window& window = problem.window;
  const std::int64_t pixels = window[0].filter * positions_under(window[1], patch.height) *
                              positions_under(window[2], patch.width);
  // With the steps that may pad the last round.
  const std::int64_t weight_slots =
      (steps_of(problem) + most_steps_in_round) * slots_in_step * patch.channels;
  const bool fits = ceil_div(pixels, patch_units) * problem.group_inputs() <= input_registers &&
                    (((2 * pixels * slots_of(problem)) + weight_slots) * slot_bytes) +
                            planning.destination.staged_bytes(patch.channels) <=
                        planning.target.max_shared_bytes;
  return fits ? "" : "stem has no room for the input under a patch";
}

bool suits_stem(const Problem& problem) {
  constexpr std::int64_t enough_outputs = 8;
  const Dims& shape = problem.result.out.shape();
  const PatchTiling patch = patch_of(problem);
  const auto share = [](std::int64_t extent, std::int64_t part) {
    return static_cast<double>(extent) / static_cast<double>(round_up(extent, part));
  };
  // A patch never spans images. The shorter the pixels, the more the other routines waste too.
  const double least_share = static_cast<double>(slots_of(problem)) / (2 * most_slots);
  return problem.group_outputs() >= enough_outputs &&
         share(shape[-3], patch.height) * share(shape[-2], patch.width) >= least_share;
}

PatchTiling plan_stem(const matmul::Planning& planning, const Problem& problem,
                      const std::optional<std::int64_t>& cubes) {
  planning.refuse_for(obstacle_to_stem(planning, problem));
  PatchTiling patch = patch_of(problem);
  patch.residency = planning.pick(cubes, "cubes", 2, {1, 2, 3, 4});
  return patch;
}

void expand_stem(const PatchCube& cube) { StemKernel(cube).expand(); }

} // namespace kiln::detail::conv

// The order of k is the kernel's own: each of the four units that share a row takes a whole slot,
// with one load, and the weights are staged to match.
#include "kernels/src/conv/stem.hpp"

#include <kiln/frontend/stage_memory.hpp>
#include <kiln/frontend/tensor_map.hpp>
#include <kiln/frontend/tile_sum.hpp>

namespace kiln::detail::conv {
namespace {

using matmul::TileEpilogue;

/// A store of what has been loaded, which waits until that has had time to arrive.
using DeferredCopy = std::function<void()>;

void run_deferred(std::span<const DeferredCopy> stores) {
  for (const DeferredCopy& store : stores) {
    store();
  }
}

/// A plane holds the rows of a sum in bands of so many. Each unit has two, half a band apart.
constexpr int band_rows = 16;

class StemKernel {
public:
  StemKernel(Scope& s, const In<Number>& x, const In<Number>& weights, const Patches& patches,
             const StemTiling& tiling, const Window& window)
      : s_(s), x_(x), weights_(weights), patches_(patches), tiling_(tiling), window_(window),
        slot_lanes_(slot_bytes / static_cast<int>(size_of(x.dtype()))),
        pixels_(static_cast<int>(window[0].filter) * tiling.input_rows * tiling.input_columns),
        team_(s.target().has(Feature::Warpgroups) ? TileTeam::Warpgroup : TileTeam::Plane),
        staged_(s, weights_config(), "weights"),
        input_(s.shared(x.dtype(), std::int64_t{2} * pixels_ * tiling.slots,
                        {.vector_size = slot_lanes_, .name = "input"})) {}

  void expand(const matmul::Epilogue& epilogue) const {
    const Int first = s_.cube_pos() / patches_.slices;
    const Int stride = s_.cube_count() / patches_.slices;
    const TileEpilogue finisher = slice_epilogue(s_, epilogue, patches_, tiling_.patch);
    const int buffer_slots = pixels_ * tiling_.slots;
    Var buffer = s_.constant(0, index_type);
    const std::vector<DeferredCopy> first_stores = load_input(first, buffer);
    stage_weights();
    finisher.fill_stages();
    run_deferred(first_stores);
    for (const Int number : s_.range(first, patches_.count, stride).unroll(1)) {
      s_.barrier();
      const std::vector<DeferredCopy> stores =
          load_input(min(number + stride, patches_.count - 1), buffer_slots - buffer);
      multiply(Patch(patches_, tiling_.patch, number), buffer, finisher);
      run_deferred(stores);
      buffer = buffer_slots - buffer;
    }
  }

private:
  /// Each tile is a round's.
  [[nodiscard]] StageMemoryConfig weights_config() const {
    const int depth = tiling_.steps_in_round * slots_in_step * slot_lanes_;
    const auto rounds = static_cast<int>(ceil_div(tiling_.steps, tiling_.steps_in_round));
    const int rows = tiling_.patch.channels;
    return {x_.dtype(), rows, rounds * depth, rows, depth, MatrixOrder::RowMajor, Swizzle::Bytes32};
  }

  /// A step has the first halves of its four slots, and then their second halves.
  void stage_weights() const {
    constexpr int loads_in_flight = 4;
    const int halves = 2 * tiling_.steps;
    const int in_round = 2 * tiling_.steps_in_round;
    const Number zero = s_.constant(0, x_.dtype());
    for (const Int i : s_.range(s_.unit_pos(), tiling_.patch.channels * halves, patch_units)
                           .unroll(loads_in_flight)) {
      const Int output =
          min(first_channel(s_, patches_, tiling_.patch) + (i / halves), weights_.shape(0) - 1);
      const Int half = i % halves;
      std::vector<Number> elements;
      for (int lane = 0; lane < 2 * slot_lanes_; ++lane) {
        const Int slot = (half / 2 * slots_in_step) + (2 * lane / slot_lanes_);
        const Int tap = slot / tiling_.slots;
        const Int input = (slot % tiling_.slots * slot_lanes_) + (half % 2 * (slot_lanes_ / 2)) +
                          (lane % (slot_lanes_ / 2));
        elements.push_back(
            s_.guard((tap < tap_count(window_)) & (input < tiling_.inputs), zero, [&] {
              return weights_[(output * weights_.stride(0)) + tap_offset(weights_, window_, tap) +
                              (input * weights_.stride(-1))];
            }));
      }
      staged_.expand_get_tile(
          s_, 0, {0, half / in_round})[{i / halves, half % in_round * 2 * slot_lanes_}] =
          join(elements);
    }
    if (team_ == TileTeam::Warpgroup) {
      proxy_fence(s_);
    }
  }

  /// Starts to load the input under a patch, and gives the stores that put it in a buffer.
  [[nodiscard]] std::vector<DeferredCopy> load_input(const Int& number, const Int& buffer) const {
    const Patch patch(patches_, tiling_.patch, number);
    const Number zero = s_.constant(0, x_.dtype());
    std::vector<DeferredCopy> stores;
    for (int done = 0; done < pixels_; done += patch_units) {
      const Int pixel = min(s_.unit_pos() + done, pixels_ - 1);
      const Int line = pixel / tiling_.input_columns;
      const GuardedOffset plane = offset_along(
          x_, 0, patch.origin(window_, 0) + (line / tiling_.input_rows * window_[0].dilation));
      const GuardedOffset row =
          offset_along(x_, 1, patch.origin(window_, 1) + (line % tiling_.input_rows));
      const GuardedOffset column =
          offset_along(x_, 2, patch.origin(window_, 2) + (pixel % tiling_.input_columns));
      const Int start =
          (patch.image() * x_.stride(0)) + plane.subscript + row.subscript + column.subscript;
      std::vector<Number> elements;
      for (int input = 0; input < tiling_.slots * slot_lanes_; ++input) {
        const auto load = [&] { return x_[start + (input * x_.stride(-1))]; };
        elements.push_back(
            input < tiling_.inputs
                ? s_.guard(plane.is_inside & row.is_inside & column.is_inside, zero, load)
                : zero);
      }
      stores.emplace_back([=, this] {
        s_.if_(s_.unit_pos() < pixels_ - done,
               [&] { store_pixel(buffer + (pixel * tiling_.slots), elements); });
      });
    }
    return stores;
  }

  void store_pixel(const Int& first_slot, std::span<const Number> elements) const {
    for (int slot = 0; slot < tiling_.slots; ++slot) {
      const auto lanes =
          elements.subspan(static_cast<std::size_t>(slot) * slot_lanes_, slot_lanes_);
      input_[first_slot + slot] = join(std::vector(lanes.begin(), lanes.end()));
    }
  }

  /// How far a slot of k lies in a buffer from the first of its pixel's window.
  [[nodiscard]] std::int64_t distance_of(std::int64_t slot) const {
    const std::int64_t tap = slot / tiling_.slots;
    const std::int64_t line = tap / window_[2].filter;
    const std::int64_t row = (line / window_[1].filter * tiling_.input_rows) +
                             (line % window_[1].filter * window_[1].dilation);
    const std::int64_t column = tap % window_[2].filter * window_[2].dilation;
    return (((row * tiling_.input_columns) + column) * tiling_.slots) + (slot % tiling_.slots);
  }

  /// For one step and one band, whose upper row for this unit has its window at `start`.
  [[nodiscard]] Number load_fragment(const Int& start, int step) const {
    const std::int64_t first = std::int64_t{step} * slots_in_step;
    const std::int64_t left = (tap_count(window_) * tiling_.slots) - first;
    const Int patch_in_cube = s_.unit_pos() & (slots_in_step - 1);
    // Few steps differ in these, so few registers hold them all.
    std::vector<Int> beyond{s_.constant(0, index_type)};
    for (int other = 1; other < std::min<std::int64_t>(left, slots_in_step); ++other) {
      beyond.push_back(select(patch_in_cube == other,
                              distance_of(first + other) - distance_of(first), beyond.back()));
    }
    const auto load = [&](int rows) -> Number {
      const Number slot = input_[(start + beyond.back()) +
                                 (distance_of(first) + (rows * window_[2].stride * tiling_.slots))];
      return left < slots_in_step ? select(patch_in_cube < left, slot, 0) : slot;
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
      const Int own = pixel + (band * band_rows) + (s_.unit_pos_in_plane() / slots_in_step);
      const Int row = own / tiling_.patch.width * window_[1].stride;
      const Int column = own % tiling_.patch.width * window_[2].stride;
      starts.push_back(buffer + (((row * tiling_.input_columns) + column) * tiling_.slots));
    }
    for (int first = 0; first < tiling_.steps; first += tiling_.steps_in_round) {
      std::vector<Number> fragments;
      for (int step = first; step < std::min(first + tiling_.steps_in_round, tiling_.steps);
           ++step) {
        for (const Int& start : starts) {
          fragments.push_back(load_fragment(start, step));
        }
      }
      sum.expand_multiply(s_, fragments,
                          staged_.expand_get_tile(s_, 0, {0, first / tiling_.steps_in_round}),
                          first > 0);
      sum.expand_wait(s_);
    }
  }

  void multiply(const Patch& patch, const Int& buffer, const TileEpilogue& finisher) const {
    // A plane on its own takes two bands, so that it loads the weights half as often.
    const bool is_plane = team_ == TileTeam::Plane;
    const int bands = is_plane ? 2 : 1;
    const int team_planes = is_plane ? 1 : warpgroup_size / 32;
    const int rows = team_planes * bands * band_rows;
    const int at_once = patch_units / 32 * bands * band_rows;
    const int width = tiling_.patch.width;
    for (const Int first : s_.range(0, tiling_.patch.height * width, at_once).unroll(1)) {
      const TileSum sum(s_, team_, f32, rows, tiling_.patch.channels);
      add_products(sum, first + (s_.plane_pos() * (bands * band_rows)), bands, buffer);
      const Int top = first + (s_.plane_pos() / team_planes * rows);
      const auto row_of = [&](const Int& row) {
        return patch.row((top + row) / width, (top + row) % width, finisher);
      };
      sum.expand_for_each(
          s_, finisher.run_length(),
          [&](const Number& pair, const Int& row, const Int& column) {
            return finisher.finish(pair, row_of(row), column);
          },
          [&](const Number& run, const Int& row, const Int& column) {
            finisher.store(run, row_of(row), column);
          });
    }
  }

  Scope& s_;
  const In<Number>& x_;
  const In<Number>& weights_;
  const Patches& patches_;
  const StemTiling& tiling_;
  const Window& window_;
  int slot_lanes_;
  /// The input's pixels under a patch.
  int pixels_;
  TileTeam team_;
  StageMemory<> staged_;
  /// Two buffers of those pixels' slots.
  Shared<Number> input_;
};

} // namespace

void stem_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                 const Patches& patches, const StemTiling& tiling, const Window& window) {
  s.set_residency(tiling.patch.residency);
  await_previous_launch(s);
  allow_next_launch(s);
  StemKernel(s, x, weights, patches, tiling, window).expand(epilogue);
}

} // namespace kiln::detail::conv

// With few channels in a group there is no product worth a tensor core, and memory sets the pace.
// A unit loads each pixel that its patch needs once, and uses it for every tap that meets it.
#include "kernels/src/conv/direct.hpp"

#include <map>

namespace kiln::detail::conv {
namespace {

using matmul::subscript_in;
using matmul::TileEpilogue;

/// How far an output's tap lies from the first tap of the patch's first output.
std::int64_t distance(const WindowAxis& along, int output, int tap) {
  return (output * along.stride) + (tap * along.dilation);
}

/// The input's pixels by their distances down and across.
using Pixels = std::map<std::pair<std::int64_t, std::int64_t>, std::vector<Number>>;

class DirectKernel {
public:
  DirectKernel(Scope& s, const In<Number>& x, const In<Number>& weights, const Patches& patches,
               const DirectTiling& tiling, const Window& window)
      : s_(s), x_(x), weights_(weights), patches_(patches), tiling_(tiling), shape_(tiling.patch),
        window_(window), vectors_(tiling.vectors()),
        vector_(tiling.channels_adjoin ? s.unit_pos() % vectors_
                                       : s.unit_pos() / tiling.patch.at_once),
        staged_(s.shared(sum_dtype(x.dtype()), tap_count(window) * tiling.group_inputs * vectors_,
                         {.vector_size = tiling.lanes, .name = "weights"})) {}

  void expand(const matmul::Epilogue& epilogue) const {
    const TileEpilogue finisher = slice_epilogue(s_, epilogue, patches_, shape_);
    stage_weights();
    finisher.fill_stages();
    s_.barrier();

    const int patches_per_cube = shape_.at_once;
    const Int patch_in_cube =
        tiling_.channels_adjoin ? s_.unit_pos() / vectors_ : s_.unit_pos() % patches_per_cube;
    const Int first = (s_.cube_pos() / patches_.slices * patches_per_cube) + patch_in_cube;
    const Int count = select(s_.unit_pos() < patches_per_cube * vectors_, patches_.count, 0);
    for (const Int number :
         s_.range(first, count, s_.cube_count() / patches_.slices * patches_per_cube).unroll(1)) {
      const Patch patch(patches_, shape_, number);
      const Local<Number> sums =
          s_.local(staged_.dtype(), std::int64_t{shape_.height} * shape_.width,
                   {.vector_size = tiling_.lanes, .name = "sums"});
      for (int i = 0; i < sums.len(); ++i) {
        sums[i] = 0;
      }
      add_all_taps(sums, patch);
      for (int i = 0; i < sums.len(); ++i) {
        const Int pixel = s_.constant(i, index_type);
        finisher.write(sums[i], patch.row(pixel / shape_.width, pixel % shape_.width, finisher),
                       vector_ * tiling_.lanes);
      }
    }
  }

private:
  /// The result's channel in a lane of one of the cube's vectors, or the last.
  [[nodiscard]] Int output(const Int& vector, int lane) const {
    return min(first_channel(s_, patches_, shape_) + (vector * tiling_.lanes) + lane,
               weights_.shape(0) - 1);
  }

  /// As [taps, inputs, vectors], in the dtype of the sums.
  void stage_weights() const {
    for (const Int i : s_.range(s_.unit_pos(), staged_.len(), patch_units).unroll(2)) {
      const Int row = i / vectors_;
      const Int start = tap_offset(weights_, window_, row / tiling_.group_inputs) +
                        (row % tiling_.group_inputs * weights_.stride(-1));
      std::vector<Number> elements;
      elements.reserve(tiling_.lanes);
      for (int lane = 0; lane < tiling_.lanes; ++lane) {
        elements.push_back(weights_[start + (output(i % vectors_, lane) * weights_.stride(0))]);
      }
      staged_[i] = cast(join(elements), staged_.dtype());
    }
  }

  /// The channels of a group that one load brings.
  [[nodiscard]] int inputs_at_once() const {
    return tiling_.sources == Sources::SameGroup ? x_.vector_size() : 1;
  }

  /// Where each of the loads for one pixel starts, among the input's channels.
  [[nodiscard]] std::vector<Int> sources(const Int& input) const {
    if (tiling_.sources == Sources::SameVector) {
      return {output(vector_, tiling_.lanes - 1) - (tiling_.lanes - 1)};
    }
    const int lanes = tiling_.sources == Sources::SameGroup ? 1 : tiling_.lanes;
    std::vector<Int> channels;
    channels.reserve(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      channels.push_back((output(vector_, lane) / patches_.group_outputs * tiling_.group_inputs) +
                         input);
    }
    return channels;
  }

  /// What a coordinate along a spatial axis adds to a subscript.
  [[nodiscard]] GuardedOffset along(int axis, const Int& coordinate) const {
    const GuardedOffset guarded = offset_along(x_, axis, coordinate);
    return {subscript_in(x_, guarded.subscript, s_.constant(0, index_type)), guarded.is_inside};
  }

  /// All that the unrolled taps from `tap` need. They are loaded before any is used.
  [[nodiscard]] Pixels load_pixels(const Patch& patch, const std::vector<Int>& tap,
                                   const Int& input) const {
    const auto origin = [&](int axis) {
      return patch.origin(window_, axis) + (tap[axis] * window_[axis].dilation);
    };
    Pixels pixels;
    for (int i = 0; i < shape_.height * tiling_.tap_rows; ++i) {
      for (int j = 0; j < shape_.width * tiling_.tap_columns; ++j) {
        pixels[{distance(window_[1], i / tiling_.tap_rows, i % tiling_.tap_rows),
                distance(window_[2], j / tiling_.tap_columns, j % tiling_.tap_columns)}];
      }
    }
    const Number zero = s_.constant(0, x_.dtype(), x_.vector_size());
    const GuardedOffset plane = along(0, origin(0));
    const std::vector<Int> channels = sources(input);
    for (auto& [distances, loads] : pixels) {
      const GuardedOffset row = along(1, origin(1) + distances.first);
      const GuardedOffset column = along(2, origin(2) + distances.second);
      for (const Int& channel : channels) {
        const Int start = subscript_in(x_, patch.image() * x_.stride(0), channel) + plane.subscript;
        const Int at = (start + row.subscript) + column.subscript;
        loads.push_back(s_.guard((plane.is_inside & row.is_inside) & column.is_inside, zero,
                                 [&] { return x_[at]; }));
      }
    }
    return pixels;
  }

  void add_unrolled_taps(const Local<Number>& sums, const Patch& patch, const std::vector<Int>& tap,
                         const Int& input) const {
    const Pixels pixels = load_pixels(patch, tap, input);
    const Int first_tap = (((tap[0] * window_[1].filter) + tap[1]) * window_[2].filter) + tap[2];
    const Int first = (((first_tap * tiling_.group_inputs) + input) * vectors_) + vector_;
    for (int t = 0; t < tiling_.tap_rows * tiling_.tap_columns; ++t) {
      const int down = t / tiling_.tap_columns;
      const int across = t % tiling_.tap_columns;
      const std::int64_t later_taps = (down * window_[2].filter) + across;
      for (int c = 0; c < inputs_at_once(); ++c) {
        const Number weight =
            staged_[first + (((later_taps * tiling_.group_inputs) + c) * vectors_)];
        for (int i = 0; i < sums.len(); ++i) {
          const Number pixel = join(pixels.at({distance(window_[1], i / shape_.width, down),
                                               distance(window_[2], i % shape_.width, across)}));
          const Number values =
              cast(inputs_at_once() == 1 ? pixel : lane(pixel, c), weight.dtype());
          sums[i] = fma(values.as<Float>(), weight.as<Float>(), Number(sums[i]).as<Float>());
        }
      }
    }
  }

  void add_all_taps(const Local<Number>& sums, const Patch& patch) const {
    const int inputs = tiling_.group_inputs / inputs_at_once();
    const std::int64_t columns = window_[2].filter / tiling_.tap_columns;
    const std::int64_t rows = window_[1].filter / tiling_.tap_rows;
    for (const Int round : s_.range(window_[0].filter * rows * columns * inputs).unroll(1)) {
      const Int tap = round / inputs;
      add_unrolled_taps(sums, patch, {tap / columns / rows, tap / columns % rows, tap % columns},
                        round % inputs * inputs_at_once());
    }
  }

  Scope& s_;
  const In<Number>& x_;
  const In<Number>& weights_;
  const Patches& patches_;
  const DirectTiling& tiling_;
  const PatchShape& shape_;
  const Window& window_;
  int vectors_;
  /// The unit's own among those.
  Int vector_;
  Shared<Number> staged_;
};

} // namespace

void direct_kernel(Scope& s, In<Number> x, In<Number> weights, const matmul::Epilogue& epilogue,
                   const Patches& patches, const DirectTiling& tiling, const Window& window) {
  s.set_residency(tiling.patch.residency);
  await_previous_launch(s);
  allow_next_launch(s);
  DirectKernel(s, x, weights, patches, tiling, window).expand(epilogue);
}

} // namespace kiln::detail::conv

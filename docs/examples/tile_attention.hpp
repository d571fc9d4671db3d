// Causal attention on tiles. q, k, v and o are [heads, length, width], of 16-bit floats.
#pragma once

#include <kiln/tiles.hpp>

#include <cmath>
#include <limits>
#include <numeric>

namespace tile_attention {

using namespace kiln;

constexpr float infinity = std::numeric_limits<float>::infinity();

/// The queries of a cube, and the keys of a step. Before sm_80, shared memory is small.
inline int block_for(const Target& target) { return target.architecture == 75 ? 64 : 128; }

inline void attention_kernel(Scope& s, In<Float> q, In<Float> k, In<Float> v, Out<Float> o,
                             std::int64_t width) {
  const int block = block_for(s.target());
  const Feed queries(q, {block, width}, {.stages = 1});
  const Feed keys(k, {block, width});
  const Feed values(v, {block, width});
  const Pipeline pipeline(s, {.stages = 2}, queries, keys, values);
  // The cubes with the most keys start first, a few heads at a time.
  Int head = s.cube_pos(Axis::Z) * s.cube_count(Axis::X) + s.cube_pos(Axis::X);
  Int top = (s.cube_count(Axis::Y) - 1 - s.cube_pos(Axis::Y)) * block;
  const double scale = std::numbers::log2e / std::sqrt(width);

  Accumulator sum(s, f32, {block, width});
  TileVar peak = sum.per_row(-infinity);
  TileVar total = sum.per_row(0);
  TileVar weights = cast(Accumulator(s, f32, {block, block}).get(), v.dtype());
  // Takes in a block of scores, and scales down what came before if they raise a row's peak.
  const auto weigh = [&](const Tile& scores) {
    Tile new_peak = max(peak, scores.max(1) * scale);
    Tile decay = approx::exp2(peak - new_peak);
    Tile fresh = approx::exp2(scores * scale - new_peak);
    peak = new_peak;
    total = total * decay + fresh.sum(1);
    sum *= decay;
    weights = cast(fresh, v.dtype());
  };

  pipeline.fetch({queries.at({head, top, 0})}, [&](const SharedTile& query) {
    pipeline.fetch({keys.at({head, top, 0})}, [&](const SharedTile& key) {
      weigh(select(column_indices(s, block) <= row_indices(s, block), dot(query, key), -infinity));
    });
    // Each step weighs one block of keys while the tensor cores add the values of the last.
    pipeline.for_each(
        s.range(top, 0, -block),
        [&](Int last) {
          return Corners{keys.at({head, last - block, 0}), values.at({head, last, 0})};
        },
        [&](const SharedTile& key, const SharedTile& value) {
          const Accumulator scores = dot_async(query, key);
          sum.add_dot_async(weights, value.transposed());
          weigh(scores);
        });
  });
  pipeline.fetch({values.at({head, 0, 0})},
                 [&](const SharedTile& value) { sum.add_dot(weights, value.transposed()); });
  store(o, {head, top, 0}, cast(sum * recip(total), o.dtype()));
}

inline void attention(const Stream& stream, const Tensor& q, const Tensor& k, const Tensor& v,
                      const Tensor& o) {
  static const Kernel kernel{"tile_attention", attention_kernel};
  const std::int64_t together = std::gcd(q.shape(0), 4);
  const std::int64_t blocks = ceil_div(q.shape(1), block_for(stream.device().target()));
  const Grid grid({together, blocks, q.shape(0) / together});
  kernel.launch(stream, grid, q, k, v, o, q.shape(2));
}

} // namespace tile_attention

// Three kernels on tiles, as a reader of the manual would write them.
#pragma once

#include <kiln/tiles.hpp>

#include <limits>

namespace kiln::test {

/// Adds `x` to `residual` in place, and stores each normalised row in fp8, with one scale.
inline void residual_norm(Scope& s, In<Float> x, Out<Float> residual, In<Float> weight,
                          Out<Float> y, Out<Float> scales, std::int64_t width) {
  const Box row{{s.cube_pos(), 0}, {1, width}};
  Tile sum = load(x, row) + load(residual, row);
  store(residual, row, sum);
  Tile values = widen(sum);
  Tile normed = values * rsqrt(((values * values).sum(1) / width) + 1e-5) *
                widen(load(weight, Box{{0}, {width}}));
  Tile scale = max(abs(normed).max(1) / 448, std::numeric_limits<float>::min());
  store(y, row, cast(normed * recip(scale), y.dtype()));
  store(scales, {s.cube_pos()}, scale);
}

/// out = silu(x * w1') * (x * w2')
inline void gated_mlp(Scope& s, In<Float> x, In<Float> w1, In<Float> w2, Out<Float> out) {
  const Pipeline pipeline(s, {.stages = 4}, Feed{x, {128, 64}}, Feed{w1, {128, 64}},
                          Feed{w2, {128, 64}});
  pipeline.for_each_tile(out, {128, 128}, [&](Int row, Int column) {
    Accumulator gate(s, f32, {128, 128});
    Accumulator up(s, f32, {128, 128});
    pipeline.for_each(
        s.range(0, x.shape(1), 64),
        [&](Int k) { return Corners{{row, k}, {column, k}, {column, k}}; },
        [&](const SharedTile& input, const SharedTile& first, const SharedTile& second) {
          gate.add_dot(input, first);
          up.add_dot(input, second);
        });
    store(out, {row, column}, cast(ops::activate(gate, ops::Activation::Silu) * up, out.dtype()));
  });
}

/// Causal, in chunks. The tensors are [heads, length, width], and each cube takes one head.
inline void linear_attention(Scope& s, In<Float> q, In<Float> k, In<Float> v, Out<Float> o,
                             std::int64_t width) {
  constexpr int chunk = 64;
  const Pipeline pipeline(s, {.stages = 3}, Feed{q, {chunk, width}}, Feed{k, {chunk, width}},
                          Feed{v, {chunk, width}});
  Int head = s.cube_pos();
  Accumulator state(s, f32, {width, width}); // The transpose of k'v
  pipeline.for_each(
      s.range(0, q.shape(1), chunk),
      [&](Int t) { return Corners{{head, t, 0}, {head, t, 0}, {head, t, 0}}; },
      [&](Int t, const SharedTile& query, const SharedTile& key, const SharedTile& value) {
        Accumulator sum = dot_async(query, cast(state, q.dtype()));
        const Accumulator scores = dot_async(query, key);
        state.add_dot_async(value.transposed(), key.transposed());
        Tile causal = select(column_indices(s, chunk) <= row_indices(s, chunk), scores, 0);
        sum.add_dot(cast(causal, v.dtype()), value.transposed());
        store(o, {head, t, 0}, cast(sum, o.dtype()));
      });
}

/// Each cube adds each block of 64 rows of `x`, times the transpose of the first, to `y`.
inline void add_products(Scope& s, In<Float> x, Out<Float> y) {
  const Pipeline pipeline(s, {}, Feed{x, {64, 16}}, Feed{x, {64, 16}});
  pipeline.for_each(
      s.range(0, x.shape(0), 64), [](const Int& top) { return Corners{{top, 0}, {0, 0}}; },
      [&](const SharedTile& rows, const SharedTile& first) {
        atomic_add(y, {0, 0}, dot(rows, first));
      });
}

} // namespace kiln::test

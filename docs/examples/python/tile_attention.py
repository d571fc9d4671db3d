"""Causal attention on tiles. q, k, v and o are [heads, length, width], of 16-bit floats."""

import math
from typing import Any

import kiln
from kiln import Axis, In, Out


def block_for(target: kiln.Target) -> int:
    """The queries of a cube, and the keys of a step. Before sm_80, shared memory is small."""
    return 64 if target.architecture == 75 else 128


@kiln.kernel
def tile_attention(s: kiln.Scope, q: In, k: In, v: In, o: Out, width: int) -> None:
    block = block_for(s.target)
    queries = kiln.Feed(q, (block, width), stages=1)
    keys, values = kiln.Feed(k, (block, width)), kiln.Feed(v, (block, width))
    pipeline = kiln.Pipeline(s, queries, keys, values, stages=2)
    # The cubes with the most keys start first, a few heads at a time.
    head = s.cube_pos(Axis.Z) * s.cube_count(Axis.X) + s.cube_pos(Axis.X)
    top = (s.cube_count(Axis.Y) - 1 - s.cube_pos(Axis.Y)) * block
    scale = math.log2(math.e) / math.sqrt(width)

    out = kiln.Accumulator(s, kiln.f32, (block, width))
    peak = out.per_row(-math.inf)
    total = out.per_row(0)
    weights = kiln.cast(kiln.Accumulator(s, kiln.f32, (block, block)), v.dtype)

    def weigh(scores: kiln.Tile) -> None:
        """Takes in a block of scores, and scales down what came before if they raise a peak."""
        nonlocal peak, total, out, weights
        new_peak = max(peak, scores.max(1) * scale)
        decay = kiln.approx.exp2(peak - new_peak)
        fresh = kiln.approx.exp2(scores * scale - new_peak)
        peak = new_peak
        total = total * decay + fresh.sum(1)
        out *= decay
        weights = kiln.cast(fresh, v.dtype)

    def corners(last: kiln.Int) -> tuple[kiln.Corner, ...]:
        return keys.at((head, last - block, 0)), values.at((head, last, 0))

    with pipeline.fetch(queries.at((head, top, 0))) as query:
        with pipeline.fetch(keys.at((head, top, 0))) as key:
            is_seen = kiln.column_indices(s, block) <= kiln.row_indices(s, block)
            weigh(kiln.select(is_seen, kiln.dot(query, key), -math.inf))
        # Each step weighs one block of keys while the tensor cores add the values of the last.
        for key, value in pipeline.steps(s.range(top, 0, -block), corners):
            scores = kiln.dot_async(query, key)
            out.add_dot_async(weights, value.T)
            weigh(scores.get())
    with pipeline.fetch(values.at((head, 0, 0))) as value:
        out.add_dot(weights, value.T)
    kiln.store(o, (head, top, 0), kiln.cast(out * kiln.recip(total), o.dtype))


def attention(q: Any, k: Any, v: Any) -> Any:
    heads, length, width = q.shape
    together = math.gcd(heads, 4)
    blocks = -(-length // block_for(kiln.stream_of(q).device.target))
    o = kiln.empty_like(q)
    tile_attention[together, blocks, heads // together](q, k, v, o, width)
    return o

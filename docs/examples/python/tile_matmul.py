"""A matmul on tiles: c = a * b', with a [m, k] and b [n, k]."""

from typing import Any

import kiln


@kiln.kernel
def tile_matmul(s: kiln.Scope, a: kiln.In, b: kiln.In, c: kiln.Out) -> None:
    pipeline = kiln.Pipeline(s, kiln.Feed(a, (128, 64)), kiln.Feed(b, (256, 64)), stages=4)
    for row, column in pipeline.tiles(c, (128, 256)):
        total = kiln.Accumulator(s, kiln.f32, (128, 256))
        steps = s.range(0, a.shape(1), 64)
        for left, right in pipeline.steps(steps, lambda k: ((row, k), (column, k))):
            total.add_dot(left, right)
        kiln.store(c, (row, column), kiln.cast(total, c.dtype))


def matmul(a: Any, b: Any) -> Any:
    c = kiln.empty_like(a, (a.shape[0], b.shape[0]))
    tile_matmul[kiln.stream_of(a).device.target.multiprocessors](a, b, c)
    return c

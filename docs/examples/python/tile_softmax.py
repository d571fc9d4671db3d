"""A softmax along the rows of a matrix. Each cube holds one row as a tile."""

from typing import Any

import kiln


@kiln.kernel
def tile_softmax(s: kiln.Scope, x: kiln.In, y: kiln.Out, width: int) -> None:
    row = kiln.Box((s.cube_pos(), 0), (1, width))
    values = kiln.widen(kiln.load(x, row))
    weights = kiln.approx.exp(values - values.max(1))
    kiln.store(y, row, kiln.cast(weights * kiln.recip(weights.sum(1)), y.dtype))


def softmax(x: Any) -> Any:
    y = kiln.empty_like(x)
    tile_softmax[x.shape[0]](x, y, x.shape[1])
    return y

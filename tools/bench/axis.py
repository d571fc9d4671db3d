"""Reductions along one axis, beside PyTorch."""

from collections.abc import Iterator

from measure import Workload, against_pytorch
from rows import Row, shape_text, with_geometric_mean
from settings import Settings

SUMS = [
    ((16384, 4096), 1),
    ((16384, 4096), 0),
    ((2097152, 32), 1),
    ((2097152, 32), 0),
    ((32, 2097152), 1),
    ((256, 512, 512), 1),
    ((8191, 8193), 1),
    ((22369621, 3), 0),
]
ARGMAX = Workload(
    "argmax bf16 1024x131072, axis 1",
    "argmax",
    "bf16",
    [(1024, 131072)],
    lambda x: x.argmax(1),
    {"axis": 1},
    is_normal=True,
)


def axis_sum(shape: tuple[int, ...], axis: int) -> Workload:
    """In f32."""
    name = f"sum f32 {shape_text(shape)}, axis {axis}"
    return Workload(name, "sum", "f32", [shape], lambda x: x.sum(axis), {"axis": axis})


def rows(settings: Settings) -> Iterator[Row]:
    """The sums, their geometric mean, and argmax."""
    sums = against_pytorch(settings, (axis_sum(shape, axis) for shape, axis in SUMS))
    yield from with_geometric_mean("axis sums", sums)
    yield from against_pytorch(settings, [ARGMAX])

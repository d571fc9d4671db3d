"""The library at random sizes: from a strict bundle, and beside another build of Kiln."""

import contextlib
import itertools
import tempfile
from collections.abc import Iterator

from programs import sample
from rows import Row, geometric_mean
from settings import Settings

CALLS = [
    "gelu",
    "transpose",
    "sum",
    "row-sum",
    "column-sum",
    "softmax",
    "column-softmax",
    "layer-norm",
    "row-cumsum",
    "cumsum",
    "matmul",
]
SIZES = 40


def side(times: dict[str, float], name: str) -> dict[str, float]:
    """One side's time at each size."""
    return {key.split("/")[1]: time for key, time in times.items() if key.startswith(f"{name}/")}


def summary(subject: str, own: dict[str, float], peer: str, others: dict[str, float]) -> Row:
    """The mean over the sizes, with the one at which the peer is furthest ahead."""
    sizes = [Row(size, time, peer, others[size]) for size, time in own.items()]
    mean = geometric_mean(subject, sizes)
    mean.notes["least_at"] = min(sizes, key=lambda row: row.speed_up or 0).workload
    return mean


def rows(settings: Settings) -> Iterator[Row]:
    """A bundle's peer is the default plan, and the default plan's is the baseline's."""
    for call, dtype in itertools.product(CALLS, ["f32", "bf16"]):
        if not settings.wants(subject := f"sizes of {call} {dtype}"):
            continue
        arguments = ["cuda", call, dtype, str(settings.seed), str(SIZES)]
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            times = sample(settings.build, "menus", *arguments, "bundle")
        default = side(times, "default")
        yield summary(f"{subject} from a bundle", side(times, "bundle"), "default plan", default)
        if settings.baseline is not None:
            earlier = side(sample(settings.baseline, "menus", *arguments), "default")
            yield summary(subject, default, "baseline", earlier)

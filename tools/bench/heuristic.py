"""Seeded random reductions, whose tuned plan is timed beside the heuristic's."""

import math
from collections.abc import Callable, Iterator
from random import Random

import torch
from measure import Workload, measure
from rows import Row, geometric_mean, shape_text
from settings import Settings

SEED = 1
COUNT = 48
FEWEST_ELEMENTS_LOG2 = 12
MOST_ELEMENTS_LOG2 = 26

REDUCTIONS: dict[str, Callable[[torch.Tensor, list[int]], torch.Tensor]] = {
    "sum": lambda x, axes: x.sum(axes),
    "max": lambda x, axes: x.amax(axes),
    "argmax": lambda x, axes: x.argmax(axes[0]),
    "var": lambda x, axes: x.var(axes, correction=0),
}
WEIGHTS = [7, 1, 1, 1]


def random_shape(dice: Random) -> list[int]:
    """About half of the extents are powers of two."""
    elements_log2 = dice.uniform(FEWEST_ELEMENTS_LOG2, MOST_ELEMENTS_LOG2)
    shares = [dice.random() for _ in range(dice.randint(1, 4))]
    powers = [max(elements_log2 * share / math.fsum(shares), 1) for share in shares]
    return [2 ** round(power) if dice.random() < 0.5 else round(2**power) for power in powers]


def random_workload(dice: Random) -> Workload:
    """Most reduce one axis."""
    [operation] = dice.choices(list(REDUCTIONS), WEIGHTS)
    dtype = dice.choice(["f32", "bf16"])
    shape = random_shape(dice)
    count = 1 if operation == "argmax" or dice.random() < 0.6 else dice.randint(1, len(shape))
    axes = sorted(dice.sample(range(len(shape)), count))
    name = f"{operation} {dtype} {shape_text(shape)}, axis {','.join(map(str, axes))}"
    return Workload(
        name, operation, dtype, [shape], lambda x: REDUCTIONS[operation](x, axes), {"axis": axes}
    )


def rows(settings: Settings) -> Iterator[Row]:
    """The speed-up is what tuning gains."""
    dice = Random(SEED)
    measured = []
    for workload in (random_workload(dice) for _ in range(COUNT)):
        if settings.wants(workload.name):
            found = measure(settings, workload, {})
            del found.notes["heuristic_us"]
            tuned, untuned = found.times["Kiln"], found.times["heuristic"]
            measured.append(Row(workload.name, tuned, "heuristic", untuned, found.notes))
            yield measured[-1]
    if measured:
        mean = geometric_mean("random reductions", measured)
        mean.notes["longest_tuning_s"] = max(float(row.notes["tuning_s"]) for row in measured)
        yield mean

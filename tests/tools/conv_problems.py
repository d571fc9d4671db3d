"""Seeded random convolutions for each plan. A problem's number gives the same one on any device."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from operands import SEED

# Compiling takes most of a GPU's time, so problems share what their kernels are compiled for.
WINDOWS = 60
KINDS = 150
# The first ones suit the simulator.
SMALL_PROBLEMS = 40
MOST_PRODUCTS = 300_000_000
MOST_ELEMENTS = 2_000_000

ON_TENSOR_CORES = ["f16", "f16", "bf16", "tf32"]
DTYPES = {
    "im2col": ON_TENSOR_CORES,
    "stem": ON_TENSOR_CORES,
    "gather": ON_TENSOR_CORES,
    "fma": ["f32", "f32", "f64", "f16", "bf16"],
    "matmul": [*ON_TENSOR_CORES, "f32", "f64"],
    "direct": ["f16", "f16", "bf16", "f32", "f64"],
    "panels": ["f32", "f32", "f64", "f16", "bf16"],
    "general": ["f16", "bf16", "f32", "f64"],
    "heuristic": [*ON_TENSOR_CORES, *ON_TENSOR_CORES, "f32", "f64"],
}
SPLITS = [2, 3, 7]
HOPPER_KNOBS = {
    "m": [64, 128, 192, 256],
    "n": [16, 48, 64, 64, 96, 128, 128, 192, 256],
    "stages": [2, 3, 4],
    "cluster": [1, 2],
    "splits": SPLITS,
}
KNOBS = {
    "im2col": HOPPER_KNOBS,
    "gather": {"m": [64, 128], "n": [64, 128], "stages": [2, 3, 4], "splits": SPLITS},
    "panels": {"m": [24, 48, 96, 192], "n": [16, 32, 48, 64, 96, 128], "splits": SPLITS},
    "fma": {"m": [64, 128], "n": [64, 128], "splits": SPLITS},
}


@dataclass(frozen=True)
class Window:
    taps: list
    stride: list
    padding: list
    padding_after: list
    dilation: list

    def options(self):
        return {name: value for name, value in vars(self).items() if name != "taps"}

    def least_space(self):
        """The extents that give one result, which the padding may make negative."""
        each = zip(self.taps, self.dilation, self.padding, self.padding_after, strict=True)
        return [(taps - 1) * apart + 1 - before - after for taps, apart, before, after in each]

    def results(self, space):
        each = zip(space, self.least_space(), self.stride, strict=True)
        return tuple((extent - least) // step + 1 for extent, least, step in each)


@dataclass(frozen=True)
class Placement:
    """A view with its channels second, as a part of a row-major block of memory."""

    shape: tuple
    # Its axes, from the slowest in memory.
    order: tuple
    block: tuple
    # Start, stop and step along each axis of the block.
    cuts: tuple

    def view_of(self, block):
        return block[tuple(slice(*cut) for cut in self.cuts)].transpose(np.argsort(self.order))

    def __repr__(self):
        return f"{list(self.shape)} ordered {self.order} as {self.cuts} of {self.block}"


@dataclass(frozen=True)
class Kind:
    """Most of what a problem's kernels are compiled for."""

    strategy: str
    dtype: str
    is_widened: bool
    window: Window
    groups: int
    # Of each group.
    inputs: int
    outputs: int
    is_channels_last: bool
    has_bias: bool
    # None, "whole", "broadcast" or "in place".
    residual: str | None
    activation: str


@dataclass(frozen=True)
class Problem:
    kind: Kind
    layout: str
    x: Placement
    weights: Placement
    out: Placement
    bias: Placement | None
    residual: Placement | None
    seed: int


def draw_window(dice, plan):
    axes = dice.choice([1, 2, 2, 2, 3])
    if plan == "matmul" or (plan == "heuristic" and dice.random() < 0.15):
        return Window(*([value] * axes for value in (1, 1, 0, 0, 1)))
    if dice.random() < 0.2:  # As networks have them.
        taps, step = dice.choice([3, 3, 5, 7] if axes < 3 else [3]), dice.choice([1, 2])
        return Window(*([value] * axes for value in (taps, step, taps // 2, taps // 2, 1)))

    taps = dice.choices([1, 2, 3, 3, 4, 5, 7] if axes < 3 else [1, 2, 3], k=axes)
    stride, dilation = dice.choices([1, 1, 2, 2, 3], k=axes), dice.choices([1, 1, 2, 3], k=axes)
    before, after = ([dice.randint(0, each) for each in taps] for _ in range(2))
    if dice.random() < 0.1:  # Near or past what a tensor map can describe.
        dice.choice([stride, dilation, before, after])[dice.randrange(axes)] = dice.choice([8, 17])
    return Window(taps, stride, before, after if dice.random() < 0.6 else before, dilation)


def draw_count(dice, most):
    """Half are multiples of 8, and some of the others are tiny."""
    count = dice.randint(1, min(most, 8) if dice.random() < 0.2 else most)
    return count if dice.random() < 0.5 else -(-count // 8) * 8


def draw_channels(dice, plan, most, is_split):
    """The groups, and each one's inputs and outputs."""
    family = dice.choice(["direct", "stem", "dense", "dense"]) if plan == "heuristic" else plan
    if family == "direct" and dice.random() < 0.5:
        return draw_count(dice, most), 1, dice.choice([1, 1, 1, 2, 3])
    if family == "direct":
        inputs = dice.choice([2, 3, 4, 4, 5, 8, 8, 13, 16])
        return dice.randint(1, most // 8), inputs, dice.choice([inputs, dice.randint(1, 20)])
    if family == "stem":
        return 1, dice.choice([1, 2, 3, 3, 3, 4, 5, 7, 8, 12]), draw_count(dice, most)
    groups = dice.choice([1, 1, 1, 1, 2, 3])
    return groups, draw_count(dice, most) + (64 if is_split else 0), draw_count(dice, most)


def draw_kind(dice, plan, is_small):
    window = draw_window(Random(f"{SEED} {plan} window {dice.randrange(WINDOWS)}"), plan)
    knobs = {
        knob: dice.choice(values)
        for knob, values in KNOBS.get(plan, {}).items()
        if dice.random() < (0.3 if knob == "splits" else 0.55)
    }
    most = 24 if is_small else dice.choice([40, 140, 300])
    is_short = math.prod(window.taps) < 4
    return Kind(
        ",".join([plan, *(f"{knob}={value}" for knob, value in knobs.items())]),
        dice.choice(DTYPES[plan]),
        dice.random() < 0.2,
        window,
        *draw_channels(dice, plan, most, "splits" in knobs and is_short),
        is_channels_last=dice.random() < 0.6,
        has_bias=dice.random() < 0.6,
        residual=dice.choice([None, None, None, None, "whole", "whole", "broadcast", "in place"]),
        activation=dice.choice([*["none", "relu"] * 3, "gelu", "gelu_tanh", "silu"]),
    )


def place(dice, shape, is_channels_last):
    """Dense, or a box with aligned lines, or with any offsets, steps and order."""
    style = dice.choices(["dense", "aligned", "any"], [6, 2, 2])[0]
    order = list(range(len(shape)))
    if style == "any" and dice.random() < 0.3:
        dice.shuffle(order)
    elif len(shape) > 1 and is_channels_last == (dice.random() < 0.9):
        order.append(order.pop(1))

    block, cuts = [], []
    for axis in order:
        first, step, spare = 0, 1, 0
        if style == "aligned" and axis == order[-1]:
            first, spare = dice.choice([0, 8]), -shape[axis] % 8
        elif style != "dense" and dice.random() < 0.4:
            first, spare = dice.randint(0, 2), dice.randint(0, 1)
            step = dice.choice([1, 1, 2, -1]) if style == "any" else 1
        stop = first + shape[axis] * abs(step)
        block.append(stop + spare)
        cuts.append(
            (first, stop, step) if step > 0 else (stop - 1, first - 1 if first else None, -1)
        )
    return Placement(tuple(shape), tuple(order), tuple(block), tuple(cuts))


def draw_extents(dice, kind, is_small):
    """The batch, and the input's space. The largest give every multiprocessor several tiles."""
    window = kind.window
    products = kind.groups * kind.inputs * kind.outputs * math.prod(window.taps)
    elements = kind.groups * max(kind.inputs * math.prod(window.stride), kind.outputs)
    wanted = dice.choice([2, 30, 150] if is_small else [3, 60, 400, 400, 1500, 5000, 60_000])
    pixels = max(min(wanted, MOST_PRODUCTS // products, MOST_ELEMENTS // elements), 1)
    batch = dice.randint(1, min(pixels, 3 if is_small else 6))
    side = (pixels / batch) ** (1 / len(window.taps))
    space = []
    for least, step in zip(window.least_space(), window.stride, strict=True):
        results = max(round(side * dice.uniform(0.6, 1.4)), 1)
        space.append(max(least + (results - 1) * step + dice.randrange(step), 1))
    return batch, space


def draw_problem(plan, number, attempt):
    """Each attempt is another problem, for when the plan does not fit the last."""
    of_kind = Random(f"{SEED} {plan} kind {number % KINDS} {attempt}")
    kind = draw_kind(of_kind, plan, number % KINDS < SMALL_PROBLEMS)
    dice = Random(f"{SEED} {plan} {number} {attempt}")
    batch, space = draw_extents(dice, kind, number < SMALL_PROBLEMS)
    channels = kind.groups * kind.outputs
    out = batch, channels, *kind.window.results(space)
    added = {"whole": out, "broadcast": [dice.choice([1, extent]) for extent in out]}

    def placed(*shape):
        return place(dice, shape, kind.is_channels_last)

    return Problem(
        kind,
        "nhwc" if kind.is_channels_last == (dice.random() < 0.7) else "nchw",
        placed(batch, kind.groups * kind.inputs, *space),
        placed(channels, kind.inputs, *kind.window.taps),
        placed(*out),
        placed(channels) if kind.has_bias else None,
        placed(*added[kind.residual]) if kind.residual in added else None,
        dice.getrandbits(32),
    )

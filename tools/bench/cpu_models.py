"""Times the cpu device beside PyTorch on model_shapes.py, and prints each row as JSON.

usage: cpu_models.py SEED BUILD REGEX
"""

import ctypes
import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import torch
from model_shapes import (
    CLASSES,
    Convolution,
    Problem,
    Product,
    RowWork,
    TileAttention,
    TileProduct,
    problems,
)
from programs import ROUNDS
from rows import Row, with_geometric_mean
from torch.nn import functional

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
# Relative to the largest element. bf16's is the rounding of the result.
ERRORS = {"f32": 2e-5, "bf16": 2**-8}
BURST_SECONDS = 0.02
# Each side's threads spin for a while after a call, and would slow the other side.
REST_SECONDS = 0.02

seed, build, pattern = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
os.environ["KILN_LIBRARY"] = str(build / "lib/libkiln.so")
sys.path.append(str(Path(__file__).parents[2] / "docs/examples"))
kiln: Any = import_module("kiln_ctypes")
ctypes.CDLL(str(build / "lib/libkiln_bench_bridge.so"))  # It registers the kernels on tiles.
stream = kiln.Stream(kiln.Device("cpu"))


@dataclass
class Call:
    """One problem, as each side takes it. The peer's function also serves as the check, in f64."""

    operation: str
    operands: Sequence[torch.Tensor]
    peer: Callable[..., torch.Tensor]
    options: dict[str, Any] = field(default_factory=dict)
    bias: torch.Tensor | None = None

    def tensors(self) -> list[torch.Tensor]:
        """The peer's arguments."""
        return [*self.operands, *([] if self.bias is None else [self.bias])]


def product_call(product: Product, dtype: torch.dtype) -> Call:
    """Without a batch, the factors have two axes."""
    batch = (product.batch,) * (product.batch > 1)

    def factor(rows: int, columns: int, *, is_turned: bool) -> torch.Tensor:
        stored = torch.randn(*batch, *((columns, rows) if is_turned else (rows, columns)))
        return stored.to(dtype).mT if is_turned else stored.to(dtype)

    a = factor(product.m, product.k, is_turned="KM" in product.stored)
    b = factor(product.k, product.n, is_turned="NK" in product.stored)
    if isinstance(product, TileProduct):
        return Call("tile_matmul", (a, b.mT), lambda left, right: left @ right.mT)
    return Call("matmul", (a, b), torch.matmul)


def convolution_call(layer: Convolution, dtype: torch.dtype) -> Call:
    """Both sides get the same plain weights, and a bias."""
    axes = len(layer.image)
    x = torch.randn(layer.batch, *layer.image, layer.inputs)
    weights = torch.randn(layer.outputs, *(layer.filter,) * axes, layer.inputs // layer.groups)
    options = {"stride": layer.stride, "padding": layer.padding, "groups": layer.groups}
    convolve = getattr(functional, f"conv{axes}d")
    return Call(
        "conv",
        [tensor.to(dtype).movedim(-1, 1) for tensor in (x, weights)],
        lambda *tensors: convolve(*tensors, **options),
        options,
        torch.randn(layer.outputs).to(dtype),
    )


def row_call(work: RowWork, dtype: torch.dtype) -> Call:
    """The norms have weights."""
    x, weight, bias = (
        torch.randn(shape).to(dtype) for shape in ((work.rows, work.length), *(work.length,) * 2)
    )
    function, length = getattr(functional, work.operation), (work.length,)
    if work.operation.endswith("norm"):
        operands = (x, weight, bias) if work.operation == "layer_norm" else (x, weight)
        return Call(
            work.operation,
            operands,
            lambda rows, *rest: function(rows, length, *rest, eps=1e-5),
            {"eps": 1e-5},
        )
    axis = () if work.operation == "gelu" else (-1,)
    return Call(work.operation, (x,), lambda rows: function(rows, *axis))


def attention_call(work: TileAttention, dtype: torch.dtype) -> Call:
    """The peer's fused kernel needs an axis for the batch."""
    operands = [torch.randn(work.heads, work.length, work.width).to(dtype) for _ in "qkv"]
    attend = partial(functional.scaled_dot_product_attention, is_causal=True)
    return Call("tile_attention", operands, lambda *each: attend(*(x[None] for x in each))[0])


def call_for(problem: Problem, dtype: torch.dtype) -> Call:
    """With normal random operands."""
    if isinstance(problem, Product):
        return product_call(problem, dtype)
    if isinstance(problem, Convolution):
        return convolution_call(problem, dtype)
    if isinstance(problem, TileAttention):
        return attention_call(problem, dtype)
    return row_call(problem, dtype)


def checked_kiln_side(call: Call, error: float) -> Callable[[], None]:
    """Gives a function that makes the call and drops its new result, as the peer's does."""
    inputs = kiln.Borrowed(call.tensors())
    options = kiln.RunOptions(**call.options)
    if call.bias is not None:
        options.bias = ctypes.pointer(inputs._as_parameter_[-1])
    name, result = call.operation.encode(), ctypes.POINTER(kiln.DLTensor)()
    given = (stream, name, inputs, ctypes.c_size_t(len(call.operands)))

    expected = call.peer(*(tensor.double() for tensor in call.tensors()))
    out = torch.empty_like(expected, dtype=call.operands[0].dtype)
    outputs = kiln.Borrowed([out])
    kiln.check(kiln.library.kiln_run(*given, outputs, outputs.count, ctypes.byref(options)))
    stream.synchronize()
    if not (out - expected).abs().max() <= error * expected.abs().max():
        raise RuntimeError(f"Kiln's {call.operation} is wrong")

    arguments = (*given, ctypes.byref(result), ctypes.c_size_t(1), ctypes.byref(options))

    def run() -> None:
        kiln.check(kiln.library.kiln_run_new(*arguments))
        kiln.library.kiln_result_release(result)

    return run


def time_burst(run: Callable[[], object]) -> float:
    """The median microseconds of at least three calls, after one that wakes the threads."""
    time.sleep(REST_SECONDS)
    run()
    ends = [time.perf_counter()]
    while len(ends) <= 3 or ends[-1] < ends[0] + BURST_SECONDS:
        run()
        ends.append(time.perf_counter())
    return 1e6 * median(end - start for start, end in pairwise(ends))


def measure(title: str) -> Iterator[Row]:
    """The sides take turns."""
    for dtype, problem in problems(title, seed):
        if not re.search(pattern, f"{title}: {dtype} {problem}"):
            continue
        call = call_for(problem, DTYPES[dtype])
        own, peer = checked_kiln_side(call, ERRORS[dtype]), partial(call.peer, *call.tensors())
        rounds = [(time_burst(own), time_burst(peer)) for _ in range(ROUNDS)]
        times = [median(side) for side in zip(*rounds, strict=True)]
        yield Row(f"cpu {dtype} {problem}", times[0], "PyTorch", times[1])


torch.manual_seed(seed)
with torch.inference_mode():
    for title in CLASSES:
        for row in with_geometric_mean(title, measure(title)):
            print(json.dumps(asdict(row)), flush=True)

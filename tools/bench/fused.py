"""Two fused computations and the transposition, beside PyTorch."""

from collections.abc import Iterator
from typing import Any

import torch
from measure import Workload, against_pytorch
from rows import Row
from settings import Settings

import kiln


def squared_difference(a: kiln.Float, b: kiln.Float) -> Any:
    """Of one element of each."""
    return (a - b) * (a - b)


def gelu_of_affine(a: kiln.Float, b: kiln.Float, row: kiln.Float) -> Any:
    """Only its result is rounded."""
    return kiln.cast(kiln.gelu(kiln.widen(a) * kiln.widen(b) + kiln.widen(row)), a.dtype)


WORKLOADS = [
    Workload(
        "sum((a-b)^2) f32 2^26",
        lambda *pair: kiln.ops.sum(pair, read=squared_difference, strategy="autotune"),
        "f32",
        [(1 << 26,), (1 << 26,)],
        lambda a, b: ((a - b) ** 2).sum(),
    ),
    Workload(
        "gelu(a*b + row) bf16 32768x4096",
        lambda *operands: kiln.ops.map(gelu_of_affine, *operands, strategy="autotune"),
        "bf16",
        [(32768, 4096), (32768, 4096), (4096,)],
        lambda a, b, row: torch.nn.functional.gelu(a * b + row),
        is_normal=True,
    ),
    Workload(
        "transpose f32 8192x8192", "transpose", "f32", [(8192, 8192)], lambda x: x.t().contiguous()
    ),
]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each workload."""
    return against_pytorch(settings, WORKLOADS)

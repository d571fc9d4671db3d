"""The fused computations that fused.cpp registers, and the transposition, beside PyTorch."""

from collections.abc import Iterator

import torch
from measure import Workload, against_pytorch
from rows import Row
from settings import Settings

WORKLOADS = [
    Workload(
        "sum((a-b)^2) f32 2^26",
        "squared_distance",
        "f32",
        [(1 << 26,), (1 << 26,)],
        lambda a, b: ((a - b) ** 2).sum(),
    ),
    Workload(
        "gelu(a*b + row) bf16 32768x4096",
        "gelu_of_affine",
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

"""The softmaxes, the norms and the running sum, beside PyTorch."""

from collections.abc import Iterator

import torch
from measure import Workload, against_pytorch
from rows import Row, shape_text
from settings import Settings

EPS = 1e-5

WORKLOADS = [
    *(
        Workload(
            f"softmax bf16 {shape_text(shape)}",
            "softmax",
            "bf16",
            [shape],
            lambda x: torch.softmax(x, -1),
            is_normal=True,
        )
        for shape in [(32768, 4096), (4096, 32768), (1024, 131072)]
    ),
    Workload(
        "layer_norm bf16 32768x4096",
        "layer_norm",
        "bf16",
        [(32768, 4096), (4096,), (4096,)],
        lambda x, w, b: torch.nn.functional.layer_norm(x, w.shape, w, b, EPS),
        is_normal=True,
    ),
    Workload(
        "rms_norm bf16 32768x4096",
        "rms_norm",
        "bf16",
        [(32768, 4096), (4096,)],
        lambda x, w: torch.nn.functional.rms_norm(x, w.shape, w, EPS),
        is_normal=True,
    ),
    Workload("cumsum f32 2^26", "cumsum", "f32", [(1 << 26,)], lambda x: torch.cumsum(x, 0)),
]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each workload."""
    return against_pytorch(settings, WORKLOADS)

"""The lesson's matmul for Hopper, beside cuBLAS as PyTorch calls it."""

from collections.abc import Iterator

import torch
from bridge import open_kiln
from measure import Workload, measure
from rows import Row, shape_text
from settings import Settings

# M, N and K.
SHAPES = [(1024, 1024, 1024), (4096, 4096, 4096), (8192, 8192, 8192), (8192, 14336, 4096)]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each shape."""
    for m, n, k in SHAPES:
        workload = Workload(
            f"lesson's matmul bf16 {shape_text((m, n, k))}",
            "hopper_matmul",
            "bf16",
            [(m, k), (n, k)],
            lambda a, b: a @ b.T,
            is_normal=True,
            # Each of the k additions in f32 may drop a last bit.
            cancellation_error=k * torch.finfo(torch.float32).eps,
        )
        if settings.wants(workload.name):
            peers = {"cuBLAS": workload.function} if "PyTorch" in settings.peers else {}
            found = measure(open_kiln(settings), workload, peers)
            time = found.times["Kiln"]
            notes = {
                "TFLOP/s": round(2 * m * n * k / time / 1e6),
                "first_call_s": found.notes["first_call_s"],
            }
            yield Row(
                workload.name, time, next(iter(peers), None), found.times.get("cuBLAS"), notes
            )

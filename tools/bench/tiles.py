"""The three lessons on tiles, beside the vendor's libraries and the same kernels in Triton."""

import importlib
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from matmul import Product, product
from measure import Function, Workload, measure
from rows import Notes, Row, shape_text
from settings import Settings
from torch.nn.attention import SDPBackend, sdpa_kernel

# The weights are rounded to bf16 before they meet the values. A query with few keys has a result
# some 20 times the root mean square, and so has that rounding's error.
ATTENTION_ERROR = 0.15


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """By cuDNN. The reference takes one head at a time, for the memory."""
    attend = torch.nn.functional.scaled_dot_product_attention
    if q.dtype == torch.float64:
        return torch.stack([attend(*head, is_causal=True) for head in zip(q, k, v, strict=True)])
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        return attend(q[None], k[None], v[None], is_causal=True)[0]


@dataclass(frozen=True)
class Lesson:
    """A workload, the name of its function as a peer, and its multiplications and additions."""

    workload: Workload
    peer: str
    operations: int = 0


def softmax_lesson(rows: int, width: int) -> Lesson:
    """In bf16, as the next two are."""
    name = f"tile softmax {rows}x{width}"
    function: Function = lambda x: torch.softmax(x, -1)  # noqa: E731
    return Lesson(
        Workload(name, "tile_softmax", "bf16", [(rows, width)], function, is_normal=True), "PyTorch"
    )


def matmul_lesson(m: int, n: int, k: int) -> Lesson:
    """With the bound of the library's rows."""
    library = Product("bf16", (m, n, k)).workload()
    workload = Workload(
        f"tile matmul {m}x{n}x{k}",
        "tile_matmul",
        "bf16",
        library.shapes,
        product,
        is_normal=True,
        cancellation_error=library.cancellation_error,
    )
    return Lesson(workload, "cuBLAS", 2 * m * n * k)


def attention_lesson(heads: int, length: int, width: int) -> Lesson:
    """The mask hides half of the two products."""
    shape = heads, length, width
    workload = Workload(
        f"tile attention {shape_text(shape)}",
        "tile_attention",
        "bf16",
        [shape] * 3,
        attention,
        is_normal=True,
        cancellation_error=ATTENTION_ERROR,
    )
    return Lesson(workload, "cuDNN", 2 * heads * length**2 * width)


LESSONS = [
    softmax_lesson(32768, 4096),
    matmul_lesson(4096, 4096, 4096),
    matmul_lesson(8192, 8192, 8192),
    attention_lesson(32, 8192, 128),
]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each lesson and peer."""
    for lesson in LESSONS:
        workload = lesson.workload
        if not settings.wants(workload.name):
            continue
        peers = {lesson.peer: workload.function} if "PyTorch" in settings.peers else {}
        if "Triton" in settings.peers:
            triton_peers = importlib.import_module("triton_peers")
            peers["Triton"] = getattr(triton_peers, str(workload.operation))
        found = measure(settings, workload, peers)
        time = found.times["Kiln"]
        notes: Notes = {name: found.notes[name] for name in ("GB/s", "first_call_s")}
        notes["error"] = f"{found.error:.2g}"
        if lesson.operations:
            notes["TFLOP/s"] = round(lesson.operations / time / 1e6)
        for peer in peers or [None]:
            yield Row(workload.name, time, peer, None if peer is None else found.times[peer], notes)

"""Kiln's products, beside cuBLAS as PyTorch calls it."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from measure import Function, Workload, measure
from rows import Row, shape_text
from settings import Settings

import kiln

CUBE = 4096, 4096, 4096
# How much of each product the tensor cores may drop of these inputs, beyond what an f32 does.
TRUNCATION = {"tf32": 2**-9, "e4m3": 2**-11}


def product(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """With the rows of both along k."""
    return a @ b.mT


def product_gelu(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """cuBLAS fuses it, in the tanh form."""
    if a.dtype == torch.float64:
        return torch.nn.functional.gelu(a @ b.T + bias, approximate="tanh")
    return torch._addmm_activation(bias, a, b.T, use_gelu=True)


@cache
def unit_scale() -> torch.Tensor:
    """Made once, so that no timed call fills it."""
    return torch.ones((), device="cuda")


def product_fp8(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """Into bf16."""
    if a.dtype == torch.float64:
        return a @ b.T
    return torch._scaled_mm(a, b.T, unit_scale(), unit_scale(), out_dtype=torch.bfloat16)


@dataclass(frozen=True)
class Product:
    """`sizes` are M, N and K, after any batches."""

    dtype: str
    sizes: tuple[int, ...]
    remark: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)
    function: Function = product
    # Each factor's axes, in the order of its shape.
    stored: str = "MK, NK"
    # An operation that runs in place of the library's.
    lesson: str | None = None

    def in_kiln(self, a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
        """Tuned, unless the options name a strategy."""
        left, right = a.mT if "KM" in self.stored else a, b.mT if "NK" in self.stored else b
        options: dict[str, Any] = {"strategy": "autotune", **self.options}
        return kiln.ops.matmul(left, right, bias=bias, **options)

    def workload(self) -> Workload:
        """With normal operands, so the products' magnitudes add up to sqrt(K) times a result."""
        *batches, m, n, k = self.sizes
        bias = [(n,)] if self.function is product_gelu else []
        # The tensor cores truncate the sum after each 8 of k, and those errors do not cancel.
        roundings = k / 8 if self.options.get("precision") == "tf32x3" else k**0.5
        dropped = TRUNCATION.get(self.dtype, 0) + roundings * torch.finfo(torch.float32).eps
        return Workload(
            f"{self.dtype} {shape_text(self.sizes)} {self.remark}".rstrip(),
            self.lesson or self.in_kiln,
            self.dtype.replace("tf32", "f32"),
            [(*batches, m, k), (*batches, n, k), *bias],
            self.function,
            is_normal=True,
            cancellation_error=dropped * k**0.5,
        )


PRODUCTS = [
    Product("bf16", (1024, 1024, 1024)),
    Product("bf16", CUBE),
    Product("bf16", CUBE, "stored MK, KN", function=lambda a, b: a @ b, stored="MK, KN"),
    Product("bf16", CUBE, "stored KM, NK", function=lambda a, b: a.T @ b.T, stored="KM, NK"),
    Product("bf16", CUBE, "stored KM, KN", function=lambda a, b: a.T @ b, stored="KM, KN"),
    Product("bf16", CUBE, "by mma", {"strategy": "mma"}),
    Product("bf16", CUBE, "by the lesson", lesson="product_lesson"),
    Product("bf16", (8192, 8192, 8192)),
    Product("bf16", (8192, 14336, 4096)),
    Product("bf16", (8192, 4096, 4096), "bias, gelu", {"activation": "gelu_tanh"}, product_gelu),
    Product("bf16", (16, 14336, 4096)),
    Product("bf16", (256, 256, 65536)),
    Product("bf16", (256, 512, 512, 64)),
    Product("bf16", (4097, 4095, 4093)),
    Product("e4m3", (8192, 8192, 8192), function=product_fp8),
    Product("tf32", CUBE, options={"tf32": True}),
    Product("f32", CUBE),
    Product("f32", CUBE, "by tf32x3", {"precision": "tf32x3"}),
    Product("f64", CUBE),
]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each product."""
    for each in PRODUCTS:
        workload = each.workload()
        if settings.wants(workload.name):
            torch.backends.cuda.matmul.allow_tf32 = each.dtype == "tf32"
            peers = {"cuBLAS": each.function} if "PyTorch" in settings.peers else {}
            found = measure(settings, workload, peers)
            time = found.times["Kiln"]
            notes: dict[str, float | str] = {
                "TFLOP/s": round(2 * math.prod(each.sizes) / time / 1e6),
                "error": f"{found.error:.2g}",
                "first_call_s": found.notes["first_call_s"],
            }
            yield Row(
                workload.name, time, next(iter(peers), None), found.times.get("cuBLAS"), notes
            )

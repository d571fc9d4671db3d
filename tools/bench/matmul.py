"""The products that matmul.cpp registers, beside cuBLAS as PyTorch calls it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import torch
from bridge import open_kiln
from measure import Function, Workload, measure
from rows import Row, shape_text
from settings import Settings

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
    operation: str = "product"
    function: Function = product

    def workload(self) -> Workload:
        """With normal operands, so the products' magnitudes add up to sqrt(K) times a result."""
        *batches, m, n, k = self.sizes
        bias = [(n,)] if self.function is product_gelu else []
        # The tensor cores truncate the sum after each 8 of k, and those errors do not cancel.
        roundings = k / 8 if self.operation == "product_tf32x3" else k**0.5
        dropped = TRUNCATION.get(self.dtype, 0) + roundings * torch.finfo(torch.float32).eps
        return Workload(
            f"{self.dtype} {shape_text(self.sizes)} {self.remark}".rstrip(),
            self.operation,
            self.dtype.replace("tf32", "f32"),
            [(*batches, m, k), (*batches, n, k), *bias],
            self.function,
            is_normal=True,
            cancellation_error=dropped * k**0.5,
        )


PRODUCTS = [
    Product("bf16", (1024, 1024, 1024)),
    Product("bf16", CUBE),
    Product("bf16", CUBE, "stored MK, KN", "product_mk_kn", lambda a, b: a @ b),
    Product("bf16", CUBE, "stored KM, NK", "product_km_nk", lambda a, b: a.T @ b.T),
    Product("bf16", CUBE, "stored KM, KN", "product_km_kn", lambda a, b: a.T @ b),
    Product("bf16", CUBE, "by mma", "product_mma"),
    Product("bf16", CUBE, "by the lesson", "product_lesson"),
    Product("bf16", (8192, 8192, 8192)),
    Product("bf16", (8192, 14336, 4096)),
    Product("bf16", (8192, 4096, 4096), "bias, gelu", "product_gelu", product_gelu),
    Product("bf16", (16, 14336, 4096)),
    Product("bf16", (256, 256, 65536)),
    Product("bf16", (256, 512, 512, 64)),
    Product("bf16", (4097, 4095, 4093)),
    Product("e4m3", (8192, 8192, 8192), function=product_fp8),
    Product("tf32", CUBE, operation="product_tf32"),
    Product("f32", CUBE),
    Product("f32", CUBE, "by tf32x3", "product_tf32x3"),
    Product("f64", CUBE),
]


def rows(settings: Settings) -> Iterator[Row]:
    """One for each product."""
    for each in PRODUCTS:
        workload = each.workload()
        if settings.wants(workload.name):
            torch.backends.cuda.matmul.allow_tf32 = each.dtype == "tf32"
            peers = {"cuBLAS": each.function} if "PyTorch" in settings.peers else {}
            found = measure(open_kiln(settings), workload, peers)
            time = found.times["Kiln"]
            notes: dict[str, float | str] = {
                "TFLOP/s": round(2 * math.prod(each.sizes) / time / 1e6),
                "error": f"{found.error:.2g}",
                "first_call_s": found.notes["first_call_s"],
            }
            yield Row(
                workload.name, time, next(iter(peers), None), found.times.get("cuBLAS"), notes
            )

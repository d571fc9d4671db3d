"""A problem of model_shapes.py as a call of PyTorch, and as one of Kiln."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from model_shapes import Convolution, Problem, Product, RowWork, TileAttention, TileProduct
from torch.nn import functional
from torch.utils.dlpack import from_dlpack

import kiln

DTYPES = {
    "e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
# Relative to the largest element. That of 16 bits is the rounding of the result.
ERRORS = {
    torch.float16: 2**-11 + 2e-5,
    torch.bfloat16: 2**-8,
    torch.float32: 2e-5,
    torch.float64: 1e-12,
}


def in_torch(result: Any) -> torch.Tensor:
    """A view of it. A lesson in C++ allocates its own result, which is thus a `kiln.Tensor`."""
    return from_dlpack(result) if isinstance(result, kiln.Tensor) else result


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

    def in_kiln(self) -> Callable[..., Any]:
        """Kiln's call, which may be given more options."""
        bias = {} if self.bias is None else {"bias": self.bias}
        return partial(getattr(kiln.ops, self.operation), *self.operands, **self.options, **bias)

    def check(self, result: torch.Tensor) -> None:
        """Throws unless Kiln's result is close to the peer's in f64."""
        expected = self.peer(*(tensor.double() for tensor in self.tensors()))
        if not (result - expected).abs().max() <= ERRORS[result.dtype] * expected.abs().max():
            raise RuntimeError(f"Kiln's {self.operation} is wrong")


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
    """Both sides get the same plain weights."""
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
        torch.randn(layer.outputs).to(dtype) if layer.has_bias else None,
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

"""The code of the manual's page on Python."""

import math

import torch

import kiln
import kiln.testing
import kiln.torch


@kiln.kernel
def gelu(s: kiln.Scope, x: kiln.In, y: kiln.Out) -> None:
    i = s.absolute_pos()
    if i < x.len():
        v = kiln.widen(x[i])
        y[i] = kiln.cast(0.5 * v * (1 + kiln.erf(v / math.sqrt(2))), y.dtype)


x = torch.randn(64, 100, device="cuda" if torch.cuda.is_available() else "cpu")
y = torch.empty_like(x)
gelu[kiln.Grid.covering(x.numel())](x, y)
torch.testing.assert_close(y, torch.nn.functional.gelu(x))

total = kiln.ops.sum(y, axis=1)
z = kiln.ops.map(lambda a, b: a * b + 1, x, y)
distance = kiln.ops.sum((x, y), axis=1, read=lambda a, b: (a - b) * (a - b), write=kiln.sqrt)
torch.testing.assert_close((total, z, distance), (y.sum(1), x * y + 1, (x - y).norm(dim=1)))


@kiln.autotune([{"each": 1}, {"each": 4}])
@kiln.kernel
def double(s: kiln.Scope, x: kiln.In, y: kiln.Out, each: int) -> None:
    for k in range(each):
        if (i := s.absolute_pos() * each + k) < x.len():
            y[i] = 2 * x[i]


double[lambda each: kiln.Grid.covering(math.ceil(x.numel() / each))](x, y)
torch.testing.assert_close(y, 2 * x)


@kiln.torch.operator("tutorial::gelu", infer=lambda x: x.new_empty(x.shape))
def gelu_operator(x: torch.Tensor, *, out: torch.Tensor) -> None:
    gelu[kiln.Grid.covering(x.numel())](x.contiguous(), out)


torch.library.opcheck(gelu_operator, (x,))

with kiln.testing.simulator():
    gelu[kiln.Grid.covering(x.numel())](x.cpu(), y.cpu())
compiled = kiln.testing.compile(gelu[1], kiln.placeholder(256), kiln.placeholder(256))
kiln.testing.assert_fits(compiled, registers=32)

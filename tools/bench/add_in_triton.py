"""The kernel of add_in_kiln.py, in Triton."""

# Triton's decorators have no types.
# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl

BLOCK = 256


@triton.jit
def add_kernel(
    a: tl.tensor, b: tl.tensor, c: tl.tensor, length: tl.tensor, block: tl.constexpr
) -> None:
    """One block for each program."""
    i = tl.program_id(0) * block + tl.arange(0, block)
    is_inside = i < length
    tl.store(c + i, tl.load(a + i, is_inside) + tl.load(b + i, is_inside), is_inside)


def add(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """c = a + b."""
    length = c.numel()
    add_kernel[(triton.cdiv(length, BLOCK),)](a, b, c, length, BLOCK)

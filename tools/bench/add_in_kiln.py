"""The kernel whose launch python_calls.py times. add_in_triton.py has the same one."""

import torch

import kiln


@kiln.kernel
def add_kernel(s: kiln.Scope, a: kiln.In, b: kiln.In, c: kiln.Out) -> None:
    """One element for each unit."""
    i = s.absolute_pos()
    if i < c.len():
        c[i] = a[i] + b[i]


def add(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor) -> None:
    """c = a + b."""
    add_kernel[kiln.Grid.covering(c.numel())](a, b, c)

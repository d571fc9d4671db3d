"""Regression tests of kernels, for pytest or any other framework. None needs a GPU."""

import os
from typing import Any

from . import _native
from ._native import CompiledKernel, Device, Launch

Path = str | os.PathLike[str]


def compile(
    launch: Launch, *arguments: Any, target: str = "sm_90a", **named: Any
) -> CompiledKernel:
    """What `launch(*arguments)` would run on that architecture. They may be placeholders."""
    with Device(f"dry:{target}"):
        return launch.compile(*arguments, **named)


def simulator(target: str = "sm_90a", seed: int | None = None) -> Device:
    """Within `with simulator():`, a race, a read of unset memory or a deadlock raises an error.

    Each seed has the units take their turns in another order.
    """
    return Device(f"sim:{target}", seed=seed)


def _assert_holds(failure: str) -> None:
    __tracebackhide__ = True
    if failure:
        raise AssertionError(failure)


def assert_ir_matches(kernel: CompiledKernel, path: Path) -> None:
    """Fails with a diff unless the file holds the kernel's IR.

    A relative path starts at the test's folder. With `KILN_UPDATE_PINNED=1`, it writes the file.
    """
    __tracebackhide__ = True
    _assert_holds(_native._ir_matches(kernel, path))


def assert_cuda_matches(kernel: CompiledKernel, path: Path) -> None:
    """The same for its CUDA, which changes more often between versions of Kiln."""
    __tracebackhide__ = True
    _assert_holds(_native._cuda_matches(kernel, path))


def assert_fits(
    kernel: CompiledKernel,
    *,
    registers: int | None = None,
    spill_bytes: int | None = 0,
    shared_bytes: int | None = None,
    local_bytes: int | None = 0,
    allows_notes: bool = False,
) -> None:
    """Fails if the kernel uses more than this. None is no limit."""
    __tracebackhide__ = True
    limits = registers, spill_bytes, shared_bytes, local_bytes
    _assert_holds(_native._fits(kernel, *limits, allows_notes))

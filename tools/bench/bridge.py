"""Kiln's tensors and operations, as PyTorch sees them."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import torch

DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


@dataclass
class Tensor:
    """One piece of memory under both of its names."""

    handle: int
    view: torch.Tensor


class Kiln:
    """The library built from bridge.cpp. Its tensors live until release()."""

    def __init__(self, build: Path) -> None:
        self._library = ctypes.CDLL(str(build / "lib/libkiln_bench_bridge.so"))
        for name in ("stream", "empty", "run", "address"):
            getattr(self._library, f"bench_{name}").restype = ctypes.c_void_p
        self._library.bench_error.restype = ctypes.c_char_p
        self._library.bench_bytes_in_use.restype = ctypes.c_size_t
        self.stream = torch.cuda.ExternalStream(self._checked(self._library.bench_stream()))

    def _checked(self, pointer: int | None) -> int:
        if pointer is None:
            raise RuntimeError(self._library.bench_error().decode())
        return pointer

    def view(self, handle: int, dtype: str, shape: Sequence[int]) -> torch.Tensor:
        """The memory of a Kiln tensor, not copied."""
        interface = {
            "data": (self._library.bench_address(ctypes.c_void_p(handle)), False),
            "shape": (math.prod(shape) * DTYPES[dtype].itemsize,),
            "typestr": "|u1",
            "version": 2,
        }
        raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        return raw.view(DTYPES[dtype]).reshape(shape)

    def random(self, dtype: str, shape: Sequence[int]) -> Tensor:
        """Uniform in [0, 1). Call it with Kiln's stream current."""
        extents = (ctypes.c_int64 * len(shape))(*shape)
        handle = self._checked(self._library.bench_empty(dtype.encode(), extents, len(shape)))
        return Tensor(handle, self.view(handle, dtype, shape).uniform_())

    def run(self, operation: str, operand: Tensor, strategy: str = "") -> int:
        """Queues an operation of the registry, and gives the handle of its result."""
        return self._checked(
            self._library.bench_run(
                operation.encode(), ctypes.c_void_p(operand.handle), strategy.encode()
            )
        )

    def bytes_in_use(self) -> int:
        """What Kiln's tensors and scratch memory hold."""
        return int(self._library.bench_bytes_in_use())

    def release(self) -> None:
        """Drops every tensor."""
        self._library.bench_release()

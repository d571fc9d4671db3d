"""Kiln's tensors and operations, as PyTorch sees them."""

import ctypes
import json
import math
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from settings import Settings

DTYPES = {
    "bool": torch.bool,
    "i32": torch.int32,
    "i64": torch.int64,
    "e4m3": torch.float8_e4m3fn,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}


@dataclass
class Tensor:
    """A contiguous tensor of Kiln's."""

    handle: int
    address: int
    dtype: torch.dtype
    shape: list[int]

    @property
    def nbytes(self) -> int:
        """Of all its elements."""
        return math.prod(self.shape) * int(self.dtype.itemsize)

    def view(self) -> torch.Tensor:
        """The same memory, not copied."""
        interface = {
            "data": (self.address, False),
            "shape": (self.nbytes,),
            "typestr": "|u1",
            "version": 2,
        }
        raw = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
        return raw.view(self.dtype).reshape(self.shape)


class Window(ctypes.Structure):
    """BenchWindow of bridge.cpp."""

    _fields_ = (
        ("stride", ctypes.c_int),
        ("padding", ctypes.c_int),
        ("groups", ctypes.c_int),
        ("is_channels_last", ctypes.c_bool),
    )


class Call(ctypes.Structure):
    """BenchCall of bridge.cpp. With a window, the last operand is the bias."""

    _fields_ = (
        ("operation", ctypes.c_char_p),
        ("strategy", ctypes.c_char_p),
        ("operands", ctypes.POINTER(ctypes.c_void_p)),
        ("axes", ctypes.POINTER(ctypes.c_int64)),
        ("operand_count", ctypes.c_int),
        ("axis_count", ctypes.c_int),
        ("window", ctypes.POINTER(Window)),
    )

    def __init__(
        self,
        operation: str,
        operands: Sequence[Tensor],
        axes: Sequence[int],
        strategy: str,
        window: Window | None = None,
    ) -> None:
        super().__init__(
            operation.encode(),
            strategy.encode(),
            (ctypes.c_void_p * len(operands))(*(operand.handle for operand in operands)),
            (ctypes.c_int64 * len(axes))(*axes),
            len(operands) if window is None else len(operands) - 1,
            len(axes),
            None if window is None else ctypes.pointer(window),
        )


class Kiln:
    """The library built from bridge.cpp. Its tensors live until release()."""

    def __init__(self, build: Path, folder: Path | None) -> None:
        # With an empty cache, every key is tuned in this run, and its time is a first time.
        self._empty = tempfile.TemporaryDirectory()
        os.environ["KILN_CACHE_DIR"] = str(folder or self._empty.name)
        self._library = ctypes.CDLL(str(build / "lib/libkiln_bench_bridge.so"))
        for name in ("stream", "empty", "run", "address"):
            getattr(self._library, f"bench_{name}").restype = ctypes.c_void_p
        for name in ("error", "strategies", "plan", "dtype", "shape"):
            getattr(self._library, f"bench_{name}").restype = ctypes.c_char_p
        self._library.bench_bytes_in_use.restype = ctypes.c_size_t
        self.stream = torch.cuda.ExternalStream(self._ask("stream"))
        self.run(Call("gelu", [self.empty("f32", [1])], [], ""))  # Loads NVRTC.

    def _ask(self, function: str, *arguments: object) -> Any:
        answer = getattr(self._library, f"bench_{function}")(*arguments)
        if answer is None:
            raise RuntimeError(self._library.bench_error().decode())
        return answer.decode() if isinstance(answer, bytes) else answer

    def _tensor(self, handle: int) -> Tensor:
        address, dtype, shape = (
            self._ask(fact, ctypes.c_void_p(handle)) for fact in ("address", "dtype", "shape")
        )
        return Tensor(handle, address, DTYPES[dtype], json.loads(shape))

    def empty(self, dtype: str, shape: Sequence[int]) -> Tensor:
        """Its elements are not set."""
        extents = (ctypes.c_int64 * len(shape))(*shape)
        return self._tensor(self._ask("empty", dtype.encode(), extents, len(shape)))

    def has_strategies(self, operation: str) -> bool:
        """Whether there is anything to tune."""
        return bool(self._ask("strategies", operation.encode()))

    def plan(self, call: Call) -> str:
        """How the call would run now."""
        return str(self._ask("plan", ctypes.byref(call)))

    def run(self, call: Call) -> Tensor:
        """Queues the call."""
        return self._tensor(self._ask("run", ctypes.byref(call)))

    def bytes_in_use(self) -> int:
        """What Kiln's tensors and scratch memory hold."""
        return int(self._library.bench_bytes_in_use())

    def release(self) -> None:
        """Drops every tensor."""
        self._library.bench_release()


@cache
def open_kiln(settings: Settings) -> Kiln:
    """Makes Kiln's stream PyTorch's current one, so that every side runs on it."""
    kiln = Kiln(settings.build, settings.cache)
    torch.cuda.set_stream(kiln.stream)
    return kiln

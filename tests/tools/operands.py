"""Views of any dtype on any device, for the random tests."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

import kiln

SEED = int(os.environ.get("KILN_RANDOM_SEED", "1"))


@dataclass(frozen=True)
class DType:
    """One that NumPy lacks is held as the upper bits of a wider float."""

    name: str
    in_torch: torch.dtype
    held: Any
    fraction_bits: int = 0

    def encode(self, values):
        if self.name == "bf16":
            return (values.astype("f4").view("u4") >> 16).astype("u2")
        if self.name == "e5m2":
            return (values.astype("f2").view("u2") >> 8).astype("u1")
        if self.name == "e4m3":
            bits = (values / 256).astype("f2").view("u2")
            return (bits >> 8 & 0x80 | bits >> 7 & 0x7F).astype("u1")
        return values.astype(self.held)

    def decode(self, held):
        if self.name == "bf16":
            return (held.astype("u4") << 16).view("f4").astype("f8")
        if self.name == "e5m2":
            return (held.astype("u2") << 8).view("f2").astype("f8")
        if self.name == "e4m3":
            bits = held.astype("u2")
            return ((bits & 0x80) << 8 | (bits & 0x7F) << 7).view("f2").astype("f8") * 256
        return held.astype("f8")


F16, BF16 = DType("f16", torch.float16, "f2", 10), DType("bf16", torch.bfloat16, "u2", 7)
F32, F64 = DType("f32", torch.float32, "f4", 23), DType("f64", torch.float64, "f8", 52)
E4M3 = DType("e4m3", torch.float8_e4m3fn, "u1", 3)
E5M2 = DType("e5m2", torch.float8_e5m2, "u1", 2)
I8, U8 = DType("i8", torch.int8, "i1"), DType("u8", torch.uint8, "u1")
I32 = DType("i32", torch.int32, "i4")


@cache
def stream_on(device):
    return kiln.Device(device).stream


class View:
    """The part of some draws that `view_of` picks. PyTorch holds their memory."""

    def __init__(self, device, dtype, draws, view_of):
        self.dtype, self.view_of = dtype, view_of
        self.host = dtype.encode(draws)
        view = view_of(self.host)
        self.values = dtype.decode(view)
        self.memory = torch.from_numpy(self.host.reshape(-1).view("u1"))
        if device.startswith("cuda"):
            self.memory = self.memory.to(device)
        with stream_on(device):
            whole = kiln.from_dlpack(self.memory.view(dtype.in_torch))
        # The view is Kiln's, since PyTorch has no negative strides.
        self.tensor = whole.view(
            view.shape,
            [stride // view.itemsize for stride in view.strides],
            (view.ctypes.data - self.host.ctypes.data) // view.itemsize,
        )

    def download(self):
        """All its memory, gaps too."""
        held = self.memory.cpu().numpy().view(self.host.dtype)
        return self.dtype.decode(held.reshape(self.host.shape))


def error_share(dtype, sums, k, is_on_tensor_cores):
    """As docs/matmul.md gives it. Random fp8 values are products of like size."""
    cut = {F32: 2**-9, E4M3: 2**-11, E5M2: 2**-11}.get(dtype, 0) if is_on_tensor_cores else 0
    return 0 if sums == I32 else (k + 4) * 2.0**-sums.fraction_bits + cut


def after_rounding(bound, wanted, dtype):
    """The bound after one rounding, which for a tiny f16 is to a subnormal."""
    return bound + (abs(wanted) + bound) * 2.0 ** -(dtype.fraction_bits + 1) + 2**-25

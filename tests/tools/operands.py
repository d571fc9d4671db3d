"""Views of any dtype on any device, for the random tests that go through the C API."""

import os
import sys
from ctypes import c_int64
from dataclasses import dataclass
from typing import Any

from command import EXAMPLES, LIBRARIES

os.environ["KILN_LIBRARY"] = str(LIBRARIES / "libkiln.so")
sys.path.append(str(EXAMPLES))
import kiln_ctypes as kiln

SEED = int(os.environ.get("KILN_RANDOM_SEED", "1"))


@dataclass(frozen=True)
class DType:
    """One that NumPy lacks is held as the upper bits of a wider float."""

    name: str
    dlpack_code: int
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


F16, BF16 = DType("f16", 2, "f2", 10), DType("bf16", 4, "u2", 7)
F32, F64 = DType("f32", 2, "f4", 23), DType("f64", 2, "f8", 52)
E4M3, E5M2 = DType("e4m3", 10, "u1", 3), DType("e5m2", 12, "u1", 2)
I8, U8, I32 = DType("i8", 0, "i1"), DType("u8", 1, "u1"), DType("i32", 0, "i4")


class View:
    """The part of some draws that `view_of` picks. On a GPU, PyTorch holds their memory."""

    def __init__(self, device, dtype, draws, view_of):
        self.dtype, self.view_of = dtype, view_of
        self.host = dtype.encode(draws)
        view = view_of(self.host)
        self.values = dtype.decode(view)
        self.memory = None
        place = self.host.ctypes.data, 1, 0
        if device.startswith("cuda"):
            import torch

            self.memory = torch.from_numpy(self.host.view("u1")).to(device)
            place = self.memory.data_ptr(), 2, self.memory.device.index
        extents = c_int64 * view.ndim
        self.tensor = kiln.DLTensor(
            *(*place, view.ndim, dtype.dlpack_code, 8 * view.itemsize, 1),
            extents(*view.shape),
            extents(*(stride // view.itemsize for stride in view.strides)),
            view.ctypes.data - self.host.ctypes.data,
        )

    def download(self):
        """All its memory, gaps too."""
        held = self.host if self.memory is None else self.memory.cpu().numpy().view(self.host.dtype)
        return self.dtype.decode(held)


def error_share(dtype, sums, k, is_on_tensor_cores):
    """As docs/matmul.md gives it. Random fp8 values are products of like size."""
    cut = {F32: 2**-9, E4M3: 2**-11, E5M2: 2**-11}.get(dtype, 0) if is_on_tensor_cores else 0
    return 0 if sums == I32 else (k + 4) * 2.0**-sums.fraction_bits + cut


def after_rounding(bound, wanted, dtype):
    """The bound after one rounding, which for a tiny f16 is to a subnormal."""
    return bound + (abs(wanted) + bound) * 2.0 ** -(dtype.fraction_bits + 1) + 2**-25

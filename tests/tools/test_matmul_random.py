"""Each of the matmul's plans on random problems, through the C API, against NumPy in f64.

It takes a few small ones on the simulator. With KILN_DEVICE=cuda it takes 200 for each plan, and
needs PyTorch to hold their memory.
"""

import importlib.util
import os
import sys
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int64, c_size_t, pointer
from dataclasses import dataclass
from typing import Any

import numpy as np

from command import EXAMPLES, LIBRARIES

os.environ["KILN_LIBRARY"] = str(LIBRARIES / "libkiln.so")
sys.path.append(str(EXAMPLES))
import kiln_ctypes as kiln

DEVICE = os.environ.get("KILN_DEVICE", "sim")
IS_GPU = DEVICE.startswith("cuda")
SEED = int(os.environ.get("KILN_RANDOM_SEED", "1"))
PROBLEMS = 200 if IS_GPU else 8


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

HALVES = [(BF16, BF16), (F16, F16)]
ON_TENSOR_CORES = [*HALVES, *HALVES, (F32, F32), (E4M3, E4M3), (E5M2, E4M3), (I8, I8), (U8, I8)]
WITHOUT = [(F32, F32), (F32, F32), (F64, F64), *HALVES, (E4M3, E5M2), (I8, U8)]
# For each routine: its operands' dtypes, the knobs that fit them all, and those that need room.
ROUTINES = {
    "wgmma": (
        ON_TENSOR_CORES,
        ["", ",m=64,n=64,stages=2", ",m=128,n=192", ",m=128,n=128,cluster=2", ",m=256,n=64"],
        [",m=128,n=256,cluster=2", ",m=256,n=128"],
    ),
    "mma": (
        ON_TENSOR_CORES,
        ["", ",m=64,n=128,stages=2"],
        [",m=128,n=256", ",m=128,n=128", ",m=256,n=128", ",m=64,n=256"],
    ),
    "fma": (WITHOUT, ["", ",m=128,n=64,stages=3"], [",m=128,n=128", ",m=64,n=128"]),
    "thin": (WITHOUT, ["", ",m=1"], [",m=4"]),
}


class Operand:
    """Random values on the device, as a view in either order, with or without aligned lines."""

    def __init__(self, random, dtype, shape):
        is_turned = len(shape) > 1 and random.integers(3) == 0
        stored = [*shape[:-2], *shape[:-3:-1]] if is_turned else list(shape)
        is_aligned = random.integers(3) > 0
        first, step = (0, 1) if is_aligned else (random.integers(3), random.choice([1, 1, 2]))
        length = first + stored[-1] * step
        whole = [*stored[:-1], -(-length // 16) * 16 if is_aligned else length]

        def view_of(array):
            part = array[..., first:length:step]
            return part.swapaxes(-1, -2) if is_turned else part

        self.dtype, self.view_of = dtype, view_of
        draws = (
            random.normal(size=whole) if dtype.fraction_bits else random.integers(-128, 128, whole)
        )
        self.host = dtype.encode(draws)
        self.values = dtype.decode(view_of(self.host))
        address = self.host.ctypes.data
        if IS_GPU:
            import torch

            self.memory = torch.from_numpy(self.host.view("u1")).to(DEVICE)
            address = self.memory.data_ptr()
        view = view_of(self.host)
        extents = c_int64 * view.ndim
        self.tensor = kiln.DLTensor(
            *(address, 2 if IS_GPU else 1, self.memory.device.index if IS_GPU else 0, view.ndim),
            *(dtype.dlpack_code, 8 * view.itemsize, 1),
            extents(*view.shape),
            extents(*(stride // view.itemsize for stride in view.strides)),
            int(first) * view.itemsize,
        )

    def download(self):
        """All its memory, gaps too."""
        held = self.memory.cpu().numpy().view(self.host.dtype) if IS_GPU else self.host
        return self.dtype.decode(held)


def extent(random, most):
    size = random.integers(1, 9 if random.integers(6) == 0 else most)
    return int(size if random.integers(2) else -(-size // 16) * 16)


def error_share(dtype, sums, k, is_on_tensor_cores):
    """As docs/matmul.md gives it. Random fp8 values are products of like size."""
    cut = {F32: 2**-9, E4M3: 2**-11, E5M2: 2**-11}.get(dtype, 0) if is_on_tensor_cores else 0
    return 0 if sums == I32 else (k + 4) * 2.0**-sums.fraction_bits + cut


@unittest.skipIf(IS_GPU and not importlib.util.find_spec("torch"), "on a GPU, it needs PyTorch")
class RandomMatmuls(unittest.TestCase):
    def setUp(self):
        self.stream = kiln.Stream(kiln.Device(DEVICE))

    def check_one(self, random, routine, splits):
        dtypes, tiles, large_tiles = ROUTINES[routine]
        first, second = dtypes[random.integers(len(dtypes))]
        tile = random.choice(tiles + (large_tiles if first not in (F64, E4M3, E5M2) else []))
        strategy = f"{routine}{tile},splits={splits}"
        batches = [(), (), (), (3,), (2, 2)][random.integers(5)]
        most = (3000 if random.integers(8) == 0 and not batches else 500) if IS_GPU else 50
        longest_step = (512 if routine == "thin" else 128) // np.dtype(first.held).itemsize
        m, n = extent(random, most), extent(random, most)
        k = extent(random, 2 * most) + longest_step * (splits - 1)
        sums = {F64: F64, I8: I32, U8: I32}.get(first, F32)

        a = Operand(random, first, (*batches, m, k))
        b = Operand(random, second, (*batches[random.integers(3) :], k, n))
        out_dtype = first if (first, second) in HALVES and random.integers(4) else sums
        out = Operand(random, out_dtype, (*batches, m, n))
        bias = Operand(random, out_dtype, (n,)) if random.integers(2) else None
        is_on_tensor_cores = routine.endswith("mma")
        options = kiln.RunOptions(strategy=strategy.encode(), tf32=is_on_tensor_cores)
        if bias:
            options.bias = pointer(bias.tensor)

        before = out.download()
        tensors = (
            (kiln.DLTensor * 2)(a.tensor, b.tensor),
            c_size_t(2),
            byref(out.tensor),
            c_size_t(1),
        )
        kiln.check(kiln.library.kiln_run(self.stream, b"matmul", *tensors, byref(options)))
        self.stream.synchronize()
        after = out.download()

        shift = bias.values if bias else 0
        wanted = a.values @ b.values + shift
        magnitude = np.abs(a.values) @ np.abs(b.values) + np.abs(shift)
        bound = error_share(first, sums, k, is_on_tensor_cores) * magnitude
        if out_dtype != sums:  # One rounding, which for a tiny f16 is to a subnormal.
            bound += (np.abs(wanted) + bound) * 2.0 ** -(out_dtype.fraction_bits + 1) + 2**-25
        problem = f"{strategy}: {first.name} {a.values.shape} by {second.name} {b.values.shape}"
        self.assertTrue((np.abs(out.view_of(after) - wanted) <= bound).all(), problem)
        out.view_of(before)[...] = out.view_of(after)
        self.assertTrue((before == after).all(), f"{problem} wrote outside its output")

    def check_plan(self, routines, splits):
        def check(number):
            random = np.random.default_rng([SEED, number, *"".join(routines).encode()])
            self.check_one(random, random.choice(routines), random.choice(splits))

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(check, range(PROBLEMS)))

    def test_wgmma_agrees_with_numpy(self):
        self.check_plan(["wgmma"], [1])

    def test_mma_agrees_with_numpy(self):
        self.check_plan(["mma"], [1])

    def test_fma_agrees_with_numpy(self):
        self.check_plan(["fma"], [1])

    def test_thin_agrees_with_numpy(self):
        self.check_plan(["thin"], [1])

    def test_splits_of_every_routine_agree_with_numpy(self):
        self.check_plan(list(ROUTINES), [2, 3, 7])

"""Each of the matmul's plans on random problems, against NumPy in f64.

It takes a few small ones on the simulator. With KILN_DEVICE=cuda it takes 200 for each plan.
"""

import os
import unittest
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import kiln
from operands import (
    BF16,
    E4M3,
    E5M2,
    F16,
    F32,
    F64,
    I8,
    I32,
    SEED,
    U8,
    View,
    after_rounding,
    error_share,
    stream_on,
)

DEVICE = os.environ.get("KILN_DEVICE", "sim")
IS_GPU = DEVICE.startswith("cuda")
PROBLEMS = 200 if IS_GPU else 8


HALVES = [(BF16, BF16), (F16, F16)]
ON_TENSOR_CORES = [*HALVES, *HALVES, (F32, F32), (E4M3, E4M3), (E5M2, E4M3), (I8, I8), (U8, I8)]
WITHOUT = [(F32, F32), (F32, F32), (F64, F64), *HALVES, (E4M3, E5M2), (I8, U8)]
# For each routine: its operands' dtypes, the knobs that fit them all, and those that need room.
ROUTINES = {
    "wgmma": (
        ON_TENSOR_CORES,
        ["", ",m=64,n=64,stages=2", ",m=128,n=192", ",m=128,n=128,cluster=2", ",m=256,n=64"],
        [",m=128,n=256,cluster=2", ",m=256,n=128", ",m=192,n=128"],
    ),
    "mma": (
        ON_TENSOR_CORES,
        ["", ",m=64,n=128,stages=2"],
        [",m=128,n=256", ",m=128,n=128", ",m=256,n=128", ",m=64,n=256"],
    ),
    "fma": (WITHOUT, ["", ",m=128,n=64,stages=3"], [",m=128,n=128", ",m=64,n=128"]),
    "thin": (WITHOUT, ["", ",m=1"], [",m=4"]),
}


class Operand(View):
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

        draws = (
            random.normal(size=whole) if dtype.fraction_bits else random.integers(-128, 128, whole)
        )
        super().__init__(DEVICE, dtype, draws, view_of)


def extent(random, most):
    size = random.integers(1, 9 if random.integers(6) == 0 else most)
    return int(size if random.integers(2) else -(-size // 16) * 16)


class RandomMatmuls(unittest.TestCase):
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
        options = {"strategy": strategy, "tf32": is_on_tensor_cores, "bias": bias and bias.tensor}

        before = out.download()
        with stream_on(DEVICE) as stream:
            kiln.ops.matmul(a.tensor, b.tensor, out=out.tensor, **options)
        stream.synchronize()
        after = out.download()

        shift = bias.values if bias else 0
        wanted = a.values @ b.values + shift
        magnitude = np.abs(a.values) @ np.abs(b.values) + np.abs(shift)
        bound = error_share(first, sums, k, is_on_tensor_cores) * magnitude
        if out_dtype != sums:
            bound = after_rounding(bound, wanted, out_dtype)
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

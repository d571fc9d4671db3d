"""Each of the convolution's plans on random problems, against f64.

On a GPU the oracle is PyTorch, and elsewhere it is NumPy. KILN_RANDOM_PROBLEMS=17:18 picks the
problems by their numbers.
"""

import math
import os
import sys
import time
import unittest

import numpy as np
import torch

import kiln
from command import CPU_MODULES
from conv_problems import draw_problem
from convolution import convolve
from operands import BF16, F16, F32, F64, View, after_rounding, error_share, stream_on
from workers import Workers

MOST_ATTEMPTS = 30
UNFIT = "does not fit"
DTYPES = {"f16": F16, "bf16": BF16, "f32": F32, "tf32": F32, "f64": F64}
ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * np.frompyfunc(math.erfc, 1, 1)(-x / 2**0.5).astype("f8"),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "silu": lambda x: x / 2 * (1 + np.tanh(x / 2)),
}
# No activation's slope is steeper, and a smooth one adds at most so many epsilons of its argument.
STEEPEST_SLOPE = 1.13
ACTIVATION_EPSILONS = 8


def convolve_in_pytorch(x, weights, groups, stride, padding, padding_after, dilation):
    torch.set_num_threads(1)
    padded = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding_after, strict=True)])
    operands = (torch.from_numpy(each.flatten()).view(each.shape) for each in (padded, weights))
    function = getattr(torch.nn.functional, f"conv{len(stride)}d")
    return function(*operands, stride=stride, dilation=dilation, groups=groups).numpy()


class Trial:
    """A problem's operands. Their gaps hold NaN, as does the output unless it is the residual."""

    def __init__(self, device, problem):
        self.device, self.problem, self.kind = device, problem, problem.kind
        self.random = np.random.default_rng(problem.seed)
        self.dtype = DTYPES[self.kind.dtype]
        self.sums = F64 if self.dtype == F64 else F32
        self.x = self.operand(problem.x, self.dtype)
        self.weights = self.operand(problem.weights, self.dtype)
        out_dtype = self.sums if self.kind.is_widened else self.dtype
        is_in_place = self.kind.residual == "in place"
        self.out = self.operand(problem.out, out_dtype, is_read=is_in_place)
        self.bias = problem.bias and self.operand(problem.bias, out_dtype)
        self.residual = problem.residual and self.operand(problem.residual, out_dtype)
        if is_in_place:
            self.residual = self.out

    def operand(self, placement, dtype, is_read=True):
        block = np.full(placement.block, np.nan)
        if is_read:
            placement.view_of(block)[...] = self.random.normal(size=placement.shape)

        def view_of(array):
            view = placement.view_of(array)
            return np.moveaxis(view, 1, -1) if self.is_turned(view) else view

        return View(self.device, dtype, block, view_of)

    def is_turned(self, array):
        return self.problem.layout == "nhwc" and array.ndim > 1

    def channels_second(self, array):
        return np.moveaxis(array, -1, 1) if self.is_turned(array) else array

    def run(self):
        kind = self.kind
        with stream_on(self.device) as stream:
            kiln.ops.conv(
                self.x.tensor,
                self.weights.tensor,
                out=self.out.tensor,
                strategy=kind.strategy,
                tf32=kind.dtype == "tf32",
                activation=kind.activation,
                groups=kind.groups,
                layout=self.problem.layout,
                bias=self.bias and self.bias.tensor,
                residual=self.residual and self.residual.tensor,
                **kind.window.options(),
            )
        stream.synchronize()

    def expect(self, oracle):
        """The result with its channels second, and the bound on each element's error."""
        kind = self.kind
        x, weights = (self.channels_second(each.values) for each in (self.x, self.weights))
        wanted = oracle(x, weights, kind.groups, **kind.window.options())
        magnitude = oracle(abs(x), abs(weights), kind.groups, **kind.window.options())
        addends = [self.channels_second(self.residual.values)] if self.residual else []
        if self.bias:
            addends.append(self.bias.values.reshape(-1, *[1] * len(kind.window.taps)))
        wanted, magnitude = wanted + sum(addends), magnitude + sum(map(abs, addends))

        bound = (
            error_share(self.dtype, self.sums, weights[0].size, kind.dtype == "tf32") * magnitude
        )
        if kind.activation not in ("none", "relu"):
            own_error = ACTIVATION_EPSILONS * 2.0**-self.sums.fraction_bits * abs(wanted)
            bound = STEEPEST_SLOPE * bound + own_error
        if kind.activation != "none":
            wanted = ACTIVATIONS[kind.activation](wanted)
        if self.out.dtype != self.sums:
            bound = after_rounding(bound, wanted, self.out.dtype)
        return wanted, bound

    def fault(self, oracle):
        """What is wrong with the output, if anything is."""
        wanted, bound = self.expect(oracle)
        memory = self.out.download()
        got = self.channels_second(self.out.view_of(memory))
        is_wrong = ~(abs(got - wanted) <= bound)
        if is_wrong.any():
            places = np.argwhere(is_wrong)
            at = tuple(places[0].tolist())
            return (
                f"{len(places)} of {got.size} are wrong, from {places.min(0)} to {places.max(0)}; "
                f"{at} is {got[at]:.9g}, and not {wanted[at]:.9g} within {bound[at]:.2g}"
            )
        got[...] = np.nan
        return None if np.isnan(memory).all() else "it wrote outside its output"


def judge(device, oracle, problem):
    """None if the result is right."""
    trial = Trial(device, problem)
    try:
        trial.run()
    except kiln.Error as error:
        if UNFIT in str(error):
            return UNFIT
        raise
    return trial.fault(oracle)


class RandomProblems:
    """A subclass names the device, the oracle, and how many problems each plan gets."""

    @classmethod
    def setUpClass(cls):
        processes = min(len(os.sched_getaffinity(0)), cls.problems, 16)
        cls.workers = Workers(processes, ["kiln", "numpy", "torch"])
        cls.addClassCleanup(cls.workers.stop)

    def check_one(self, plan, number):
        """Whether it was right, and how many problems before it did not fit."""
        for attempt in range(MOST_ATTEMPTS):
            problem = draw_problem(plan, number, attempt)
            fault = self.workers.call(judge, self.device, self.oracle, problem)
            if fault != UNFIT:
                break
        if fault is not None:
            sys.stderr.write(f"\n{plan} {number}: {fault}\n    {problem}\n")
        return fault is None, attempt

    def check_plan(self, plan):
        chosen = os.environ.get("KILN_RANDOM_PROBLEMS", str(self.problems))
        numbers = range(*map(int, chosen.split(":")))
        start = time.perf_counter()
        outcomes = self.workers.map(lambda number: self.check_one(plan, number), numbers)
        are_right, redrawn = zip(*outcomes, strict=True)
        sys.stderr.write(
            f"\n{plan} on {self.device}: {sum(are_right)} of {len(numbers)} problems are right, "
            f"and {sum(redrawn)} others did not fit, in {time.perf_counter() - start:.0f} s\n"
        )
        self.assertFalse(
            [n for n, is_right in zip(numbers, are_right, strict=True) if not is_right]
        )
        if plan in ("general", "heuristic"):
            self.assertEqual(sum(redrawn), 0, "it must fit every problem")


class EachPlan(RandomProblems):
    def test_im2col_agrees(self):
        self.check_plan("im2col")

    def test_stem_agrees(self):
        self.check_plan("stem")

    def test_gather_agrees(self):
        self.check_plan("gather")

    def test_fma_agrees(self):
        self.check_plan("fma")

    def test_matmul_agrees(self):
        self.check_plan("matmul")

    def test_direct_agrees(self):
        self.check_plan("direct")

    def test_general_agrees(self):
        self.check_plan("general")

    def test_heuristic_agrees(self):
        self.check_plan("heuristic")


class OnSimulator(EachPlan, unittest.TestCase):
    device, problems = "sim", 30
    oracle = staticmethod(convolve)


@unittest.skipUnless(CPU_MODULES, "this build has no cpu module")
class OnCpu(RandomProblems, unittest.TestCase):
    device, problems = "cpu", 20
    oracle = staticmethod(convolve)

    def test_panels_agrees(self):
        self.check_plan("panels")

    def test_heuristic_agrees(self):
        self.check_plan("heuristic")


class OnGpu(EachPlan, unittest.TestCase):
    device, problems = "cuda", 300
    oracle = staticmethod(convolve_in_pytorch)

    @classmethod
    def setUpClass(cls):
        try:
            kiln.Device(cls.device)
        except kiln.Error as error:
            sys.stderr.write(f"Skipping the problems for a GPU: {error}\n")
            raise unittest.SkipTest(str(error)) from None
        super().setUpClass()

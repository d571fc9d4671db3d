"""What the Python package costs the host: launches, calls of operations, and first calls."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median

import torch
from measure import Function, prepare
from model_calls import Call
from rows import Notes, Row
from settings import Settings
from torch.nn import functional

import kiln

BURSTS = 101
# Few enough that the driver's queue never fills, even if each call launches several kernels.
BURST_CALLS = 100
KERNEL_ROUNDS = 3
LESSON_ROUNDS = 5
CACHES = "KILN_CACHE_DIR", "TRITON_CACHE_DIR", "CUDA_CACHE_PATH"

Figures = dict[str, float]


def medians(rounds: Sequence[Figures]) -> Figures:
    """Of each figure."""
    return {name: median(each[name] for each in rounds) for name in rounds[0]}


def time_burst(call: Callable[[], object]) -> Figures:
    """The host's microseconds for one call, and those that it waits for the GPU after the last."""
    start = time.perf_counter()
    for _ in range(BURST_CALLS):
        call()
    queued = time.perf_counter()
    torch.cuda.synchronize()
    return {
        "call": (queued - start) * 1e6 / BURST_CALLS,
        "wait": (time.perf_counter() - queued) * 1e6,
    }


def host_row(workload: str, sides: Mapping[str, Callable[[], object]]) -> Row:
    """Kiln takes turns with its peer, if it has one. A short wait shows that the GPU keeps up."""
    rounds = [{side: time_burst(call) for side, call in sides.items()} for _ in range(BURSTS)]
    found = {side: medians([each[side] for each in rounds]) for side in sides}
    own = found.pop("Kiln")
    row = Row(workload, own["call"], notes={"wait_us": round(own["wait"], 1)})
    for peer, figures in found.items():
        row.peer, row.peer_us = peer, figures["call"]
        row.notes["peer_wait_us"] = round(figures["wait"], 1)
    return row


def kernel_sides(settings: Settings) -> list[str]:
    """Each has a module, such as add_in_kiln."""
    return ["Kiln", "Triton"] if "Triton" in settings.peers else ["Kiln"]


def launch_rows(settings: Settings) -> Iterator[Row]:
    """A kernel of three tensors, whose grid is made in each call."""
    if not settings.wants(workload := "cached launch from Python"):
        return
    sides = {}
    for side in kernel_sides(settings):
        a, b, c = (torch.randn(1000, device="cuda") for _ in "abc")
        sides[side] = partial(import_module(f"add_in_{side.lower()}").add, a, b, c)
        sides[side]()
        if not torch.equal(c, a + b):
            raise RuntimeError(f"{workload}: {side} is wrong")
    yield host_row(workload, sides)


def small_calls() -> dict[str, tuple[Function, Call]]:
    """Kiln's call as a user writes it, and PyTorch's with the operands."""
    draw = partial(torch.rand, device="cuda")
    rows = [draw(32, 128)]
    factors = [draw(128, 128, dtype=torch.bfloat16) for _ in "ab"]
    image_and_weights = [
        draw(shape, dtype=torch.float16).movedim(-1, 1)
        for shape in [(1, 16, 16, 64), (64, 3, 3, 64)]
    ]
    return {
        "gelu f32 32x128": (
            lambda x: kiln.ops.gelu(x),
            Call("gelu", rows, lambda x: functional.gelu(x)),
        ),
        "sum f32 32x128": (lambda x: kiln.ops.sum(x), Call("sum", rows, lambda x: torch.sum(x))),
        "softmax f32 32x128": (
            lambda x: kiln.ops.softmax(x, axis=-1),
            Call("softmax", rows, lambda x: torch.softmax(x, -1)),
        ),
        "matmul bf16 128x128x128": (
            lambda a, b: kiln.ops.matmul(a, b),
            Call("matmul", factors, lambda a, b: torch.matmul(a, b)),
        ),
        "conv f16 16x16, 64 to 64, 3x3": (
            lambda x, weights: kiln.ops.conv(x, weights, padding=1),
            Call("conv", image_and_weights, lambda x, weights: torch.conv2d(x, weights, padding=1)),
        ),
    }


def operation_rows(settings: Settings) -> Iterator[Row]:
    """Each side allocates its result, and frees it."""
    for name, (own, call) in small_calls().items():
        if not settings.wants(workload := f"kiln.ops.{name}"):
            continue
        sides = {"Kiln": partial(own, *call.operands)}
        with torch.backends.cudnn.flags(enabled=False):  # It would search for a plan in f64.
            call.check(sides["Kiln"]())
        if "PyTorch" in settings.peers:
            sides["PyTorch"] = partial(call.peer, *call.operands)
            sides["PyTorch"]()
        yield host_row(workload, sides)


def in_new_processes(commands: Sequence[Sequence[str]]) -> list[Figures]:
    """Runs first_calls.py once for each, with empty caches of its own.

    They start together, since that takes seconds. Then each has the machine to itself, in turn.
    """
    script = Path(__file__).with_name("first_calls.py")
    with ExitStack() as stack:
        processes = []
        for command in commands:
            caches = {name: stack.enter_context(tempfile.TemporaryDirectory()) for name in CACHES}
            process = subprocess.Popen(
                [sys.executable, script, *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""},
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        for process in processes:
            assert process.stdout is not None
            process.stdout.readline()
        found = []
        for process in processes:
            output, _ = process.communicate()
            if process.returncode != 0:
                raise subprocess.CalledProcessError(process.returncode, process.args)
            found.append(json.loads(output))
        return found


def first_kernel_rows(settings: Settings) -> Iterator[Row]:
    """An untimed round comes first, and writes the packages' bytecode."""
    if not settings.wants(workload := "import and first kernel"):
        return
    sides = kernel_sides(settings)
    runs = in_new_processes([["kernel", side] for side in sides] * (1 + KERNEL_ROUNDS))[
        len(sides) :
    ]
    own, *peers = (medians(runs[i :: len(sides)]) for i in range(len(sides)))
    row = Row(workload, own["total"], notes={"import_us": round(own["import"])})
    for figures in peers:
        row.peer, row.peer_us = "Triton", figures["total"]
        row.notes["peer_import_us"] = round(figures["import"])
    yield row


def lesson_rows(settings: Settings) -> Iterator[Row]:
    """A process calls the lessons of one language only, so it finds none of the other's kernels."""
    names = {name: f"first call of tile {name}" for name in ("softmax", "matmul", "attention")}
    wanted = {name: workload for name, workload in names.items() if settings.wants(workload)}
    if not wanted:
        return
    commands = [["lessons", language, str(settings.build)] for language in ("Python", "C++")]
    runs = in_new_processes(commands * LESSON_ROUNDS)
    python, cpp = medians(runs[::2]), medians(runs[1::2])
    for name, workload in wanted.items():
        if not math.isclose(python[f"{name}/norm"], cpp[f"{name}/norm"], rel_tol=1e-5):
            raise RuntimeError(f"{workload}: the results of Python and C++ differ")
        notes: Notes = {"import_us": round(python[f"{name}/import"])}
        yield Row(workload, python[name], "C++", cpp[name], notes)


def rows(settings: Settings) -> Iterator[Row]:
    """Repeated calls go to the default stream, as most programs' do."""
    prepare(settings)
    with torch.cuda.stream(torch.cuda.default_stream()):
        yield from launch_rows(settings)
        yield from operation_rows(settings)
    yield from first_kernel_rows(settings)
    yield from lesson_rows(settings)

"""Measures one part of cpu.py, and prints each row as JSON: cpu_rows.py PART BUILD REGEX."""

import ctypes
import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray
from programs import ROUNDS
from rows import Row

Array = NDArray[Any]
LARGE = (16384, 4096)
CALLS = 5
# The threads of OpenBLAS and of OpenMP spin for a while after a call, and would slow the next side.
REST_SECONDS = 0.3

part, build, pattern = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
work = ctypes.CDLL(str(build / "lib/libkiln_bench_cpu.so")).kiln_bench_cpu
work.restype = ctypes.c_bool


def matrices(a: Array, b: Array) -> list[object]:
    """Two of one shape, as both libraries take them."""
    return [*(ctypes.c_void_p(x.ctypes.data) for x in (a, b)), *map(ctypes.c_int64, a.shape)]


def run_kiln(name: str, a: Array, b: Array, copy: Array | None = None) -> None:
    """The result goes to `copy`, if there is one."""
    to = ctypes.c_void_p(None if copy is None else copy.ctypes.data)
    if not work(name.encode(), *matrices(a, b), to):
        raise RuntimeError(f"Kiln could not run {name}")


def loop(name: str) -> Callable[[Array, Array], Array]:
    """A function of cpu_peer.cpp, which writes to its second matrix."""
    function = getattr(ctypes.CDLL(str(build / "lib/libcpu_peer.so")), f"peer_{name}")

    def run(a: Array, b: Array) -> Array:
        function(*matrices(a, b))
        return b

    return run


def softmax(x: Array, _: Array) -> Array:
    """Along the rows, with one temporary."""
    y: Array = x - x.max(axis=1, keepdims=True)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True)
    return y


@dataclass
class Workload:
    """Kiln's result must be within `error` of the peer's, relative to the largest element."""

    title: str
    name: str
    shape: tuple[int, int]
    peer: str
    run_peer: Callable[[Array, Array], Array]
    error: float


def workloads() -> list[Workload]:
    """The sums' error is mostly NumPy's, which adds the rows one after another in f32."""
    summing = loop("sum")
    return [
        Workload("cpu gelu kernel 2^26", "gelu", LARGE, "C++ loop", loop("gelu"), 1e-6),
        Workload(
            "cpu transpose kernel 8192^2",
            "transpose",
            (8192, 8192),
            "C++ loop",
            loop("transpose"),
            0,
        ),
        Workload("cpu sum 2^26", "sum", LARGE, "NumPy", lambda a, _: a.sum(), 1e-5),
        Workload("cpu sum 2^26", "sum", LARGE, "C++ loop", lambda a, b: summing(a, b)[0, :1], 1e-5),
        Workload("cpu sum 16384x4096 axis 0", "sum0", LARGE, "NumPy", lambda a, _: a.sum(0), 2e-5),
        Workload("cpu sum 16384x4096 axis 1", "sum1", LARGE, "NumPy", lambda a, _: a.sum(1), 1e-5),
        Workload("cpu softmax 16384x4096", "softmax", LARGE, "NumPy", softmax, 1e-5),
        Workload(
            "cpu sum((a-b)^2) 2^26",
            "distance",
            LARGE,
            "NumPy",
            lambda a, b: ((a - b) ** 2).sum(),
            1e-5,
        ),
        Workload("cpu matmul f32 1024^3", "matmul", (1024, 1024), "OpenBLAS", np.matmul, 1e-5),
        Workload(
            "cpu matrix by vector 16384x4096",
            "matvec",
            LARGE,
            "OpenBLAS",
            lambda a, b: a @ b[0],
            1e-5,
        ),
    ]


def random_pair(shape: tuple[int, int]) -> tuple[Array, Array]:
    """Normal, about a mean that keeps a sum from cancelling."""
    generator = np.random.default_rng(1)
    a, b = (generator.standard_normal(shape, dtype=np.float32) for _ in range(2))
    a += 0.25
    return a, b


def microseconds_of(call: Callable[[], object]) -> float:
    """Of one call, with the freeing of its result."""
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e6


def compare(workload: Workload) -> Row:
    """Checks Kiln's result, and then times the sides in turns."""
    a, b = random_pair(workload.shape)
    expected = np.array(workload.run_peer(a, b))
    actual = np.empty_like(expected)
    if workload.peer == "C++ loop":
        b.fill(0)
    run_kiln(workload.name, a, b, actual)
    if not np.abs(actual - expected).max() <= workload.error * np.abs(expected).max():
        raise RuntimeError(f"{workload.title} differs from {workload.peer}")

    def one_round(call: Callable[[], object]) -> float:
        time.sleep(REST_SECONDS)
        call()
        return median(microseconds_of(call) for _ in range(CALLS))

    rounds = [
        (
            one_round(lambda: run_kiln(workload.name, a, b)),
            one_round(lambda: workload.run_peer(a, b)),
        )
        for _ in range(ROUNDS)
    ]
    kiln, peer = map(median, zip(*rounds, strict=True))
    return Row(workload.title, kiln, workload.peer, peer)


def speeds() -> Iterator[Row]:
    """Beside the peers."""
    for workload in workloads():
        if not re.search(pattern, workload.title):
            continue
        if workload.peer == "OpenBLAS" and "openblas" not in Path("/proc/self/maps").read_text():
            raise RuntimeError("this NumPy does not use OpenBLAS; install NumPy with pip")
        yield compare(workload)


def cold() -> Iterator[Row]:
    """A process's first launch, which also loads the cpu module."""
    title = "cpu cold gelu, with loading the module"
    if re.search(pattern, title):
        a, b = random_pair((32, 32))
        yield Row(title, microseconds_of(lambda: run_kiln("gelu", a, b)))


def resident_mebibytes(field: str) -> float:
    """VmRSS is the present size, and VmHWM the greatest."""
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def memory() -> Iterator[Row]:
    """How far the process grows past its operands and the largest result, compiles included."""
    title = "cpu, every workload once from cold"
    if re.search(pattern, title):
        a, b = random_pair(LARGE)
        before = resident_mebibytes("VmRSS")

        def run_all() -> None:
            for workload in sorted(workloads(), key=lambda each: each.name == "softmax"):
                size = workload.shape[0] * workload.shape[1]
                left, right = (x.reshape(-1)[:size].reshape(workload.shape) for x in (a, b))
                run_kiln(workload.name, left, right)

        total = microseconds_of(run_all)
        extra = resident_mebibytes("VmHWM") - before - a.nbytes / 2**20
        yield Row(title, total, notes={"extra_mib": round(extra, 1)})


for row in {"speeds": speeds, "cold": cold, "memory": memory}[part]():
    print(json.dumps(asdict(row)))

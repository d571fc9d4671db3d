"""The rows that the C++ programs time: launching, compiling, checks, and work without a GPU."""

import ctypes
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from rows import Notes, Row

ROOT = Path(__file__).resolve().parents[2]
ROUNDS = 5


def load_lessons(build: Path) -> None:
    """Adds the C++ lessons of matmul.cpp and tiles.cpp to `kiln.ops`. Import `kiln` first."""
    ctypes.CDLL(str(build / "lib/libkiln_bench_operations.so"))


def sample(build: Path, program: str, *arguments: str) -> dict[str, float]:
    """Runs kiln_bench_PROGRAM, and gives the median of each of its series, in microseconds."""
    output = subprocess.run(
        [build / f"bin/kiln_bench_{program}", *arguments],
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout
    series = defaultdict(list)
    for name, seconds in map(str.split, output.splitlines()):
        series[name].append(float(seconds) * 1e6)
    return {name: median(values) for name, values in series.items()}


def launch_rows(build: Path) -> Iterator[Row]:
    """A cached launch, on a thread whose CUDA context is current and on one that has none."""
    times = sample(build, "host", "launch")
    for workload, name in [
        ("cached launch", "kiln"),
        ("cached launch, no current context", "kiln_no_context"),
    ]:
        extra = round(times[name] - times["driver"], 3)
        yield Row(workload, times[name], "cuLaunchKernel", times["driver"], {"extra_us": extra})


def call_rows(build: Path) -> Iterator[Row]:
    """Repeated calls of the library, beside bare launches of their kernels."""
    times = sample(build, "calls", "cuda")
    on_dry = sample(build, "calls", "dry")
    for name in dict.fromkeys(key.split("/")[0] for key in times):
        for language in ("C++", "C"):
            if (key := f"{name}/{language}") in times:
                bare = times[f"{name}/bare"]
                notes: Notes = {
                    "extra_us": round(times[key] - bare, 3),
                    "dry_over_launch": round(on_dry[key] / on_dry["Kernel::launch"], 2),
                }
                yield Row(f"{name} from {language}", times[key], "cuLaunchKernel", bare, notes)


def compile_rows(build: Path) -> Iterator[Row]:
    """A kernel's first launch, with an empty disk cache and with a filled one."""
    with tempfile.TemporaryDirectory() as cache:
        cold = sample(build, "host", "cold", cache)
        yield Row("cold gelu", cold["kiln"], "NVRTC", cold["nvrtc"])
        sample(build, "host", "first", cache)
        from_disk = median(sample(build, "host", "first", cache)["disk"] for _ in range(ROUNDS))
        yield Row("gelu from disk, first in its process", from_disk)


def matmul_compile_rows(build: Path) -> Iterator[Row]:
    """The whole command that compiles the Hopper kernel, with an empty disk cache."""
    dump = [str(build / "bin/kiln"), "dump", "matmul", "bf16:4096x4096", "bf16:4096x4096"]

    def compile_once(options: list[str]) -> float:
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            subprocess.run(
                [*dump, *options, "--arch", "sm_90a", "--emit", "cubin"],
                check=True,
                stdout=subprocess.DEVNULL,
                env=os.environ | {"KILN_CACHE_DIR": cache},
            )
            return (time.perf_counter() - start) * 1e6

    for activation in ("", "gelu_tanh", "gelu"):
        options = ["--bias", "bf16:4096", "--activation", activation] if activation else []
        name = f"cold wgmma, bias, {activation}" if activation else "cold wgmma"
        yield Row(name, median(compile_once(options) for _ in range(ROUNDS)))


def check_rows(build: Path) -> Iterator[Row]:
    """A large gelu with bounds checks, beside the same kernel without."""
    for dtype, lanes in [("f32", 4), ("f16", 8), ("bf16", 8), ("f32", 1)]:
        times = sample(build, "checks", dtype, str(lanes))
        yield Row(
            f"checked gelu {dtype}x{lanes} 2^28", times["checked"], "unchecked", times["unchecked"]
        )


def batch_rows(build: Path) -> Iterator[Row]:
    """ReduceSum and transfers of a gibibyte beside the driver's own copies, and a small request."""
    times = sample(build, "batch", "large")
    for peer, name in [
        ("cuMemcpyHtoD", "pageable"),
        ("pin, copy and unpin", "pinning"),
        ("copy, already pinned", "pinned"),
    ]:
        yield Row("ReduceSum of 1 GiB", times["reduce_sum"], peer, times[name])
    yield Row("ReduceSum of 1 GiB, pinned", times["reduce_sum_pinned"], "copy", times["pinned"])
    yield Row("upload of 1 GiB", times["upload"], "cuMemcpyHtoD", times["pageable"])
    yield Row("download of 1 GiB", times["download"], "cuMemcpyDtoH", times["pageable_download"])
    times = sample(build, "batch", "small")
    yield Row("ReduceSum of 1,000", times["reduce_sum"])
    yield Row("ReduceSum of 1,000, after a pause", times["after_pause"])


def no_gpu_rows(build: Path) -> Iterator[Row]:
    """The simulator, lowering, and the C++ compiler on a file with one kernel."""
    yield Row("sum f32 2^24 on the simulator", sample(build, "host", "simulate")["sim"])

    for instructions in (10_000, 30_000, 100_000):
        each = sample(build, "lowering", str(instructions))["kiln"]
        yield Row(f"to CUDA, each of {instructions:,} instructions", each)

    includes = [f"-I{folder}" for folder in ROOT.glob("*/include")]
    source = str(ROOT / "docs/examples/gelu.cpp")

    def compile_once() -> float:
        start = time.perf_counter()
        command = ["c++", "-std=c++20", "-O2", *includes, "-c", source, "-o", "/dev/null"]
        subprocess.run(command, check=True)
        return (time.perf_counter() - start) * 1e6

    yield Row("c++ -O2 on a one-kernel file", median(compile_once() for _ in range(ROUNDS)))

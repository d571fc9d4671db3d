"""Whole-tensor sums, beside CUB and PyTorch."""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch
from bridge import Kiln
from rows import Row
from timing import Captured, input_sets, race

WORKLOADS = [("f32", 10), ("f32", 16), ("f32", 20), ("f32", 24), ("f32", 28), ("bf16", 28)]
# Relative. A bf16 result is rounded to 8 bits.
TOLERANCES = {"f32": 1e-5, "bf16": 2.0**-8}


class Cub:
    """cub::DeviceReduce::Sum on f32, with its scratch memory made beforehand."""

    def __init__(self, build: Path) -> None:
        source = Path(__file__).with_name("cub_peer.cu")
        library = build / "lib/libcub_peer.so"
        if not library.exists() or library.stat().st_mtime < source.stat().st_mtime:
            options = ["-O3", "-arch=native", "-shared", "-Xcompiler=-fPIC"]
            subprocess.run(["nvcc", *options, str(source), "-o", str(library)], check=True)
        self._sum = ctypes.CDLL(str(library)).cub_sum
        self._scratch = torch.empty(1 << 20, dtype=torch.uint8, device="cuda")

    def sum(self, x: torch.Tensor) -> torch.Tensor:
        """Queues the sum on the current stream."""
        out = x.new_empty(())
        status = self._sum(
            ctypes.c_void_p(self._scratch.data_ptr()),
            ctypes.byref(ctypes.c_size_t(self._scratch.numel())),
            ctypes.c_void_p(x.data_ptr()),
            ctypes.c_void_p(out.data_ptr()),
            x.numel(),
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        )
        if status != 0:
            raise RuntimeError(f"CUB failed with CUDA error {status}")
        return out


def measure(kiln: Kiln, cub: Cub, dtype: str, power: int) -> Iterator[Row]:
    """Times one workload, then holds every timed result against the f64 sum."""
    workload = f"sum {dtype} 2^{power}"
    inputs = [kiln.random(dtype, [1 << power])]
    sets = input_sets(inputs[0].view.nbytes)
    inputs += [kiln.random(dtype, [1 << power]) for _ in range(sets - 1)]

    ours = Captured(lambda index: kiln.run("sum", inputs[index]), sets)
    peers = {"PyTorch": Captured(lambda index: inputs[index].view.sum(), sets)}
    if dtype == "f32":
        peers = {"CUB": Captured(lambda index: cub.sum(inputs[index].view), sets), **peers}
    times = race({"Kiln": ours.microseconds} | {name: p.microseconds for name, p in peers.items()})

    wanted = [float(x.view.sum(dtype=torch.float64)) for x in inputs]
    results = {"Kiln": [kiln.view(handle, dtype, []) for handle in ours.results]}
    for name, totals in (results | {name: p.results for name, p in peers.items()}).items():
        for index, total in enumerate(totals):
            if not abs(float(total) / wanted[index % sets] - 1) <= TOLERANCES[dtype]:
                raise RuntimeError(f"{workload}: {name} gives {total}, not {wanted[index % sets]}")

    notes = {
        "GB/s": round(inputs[0].view.nbytes / times["Kiln"] / 1000),
        # The stream's own, and that of all the captured calls.
        "scratch_KiB": round((kiln.bytes_in_use() - sets * inputs[0].view.nbytes) / 1024),
    }
    for name in peers:
        yield Row(workload, times["Kiln"], name, times[name], dict(notes))


def sum_rows(build: Path) -> Iterator[Row]:
    """Every side runs on Kiln's stream, and reads the same memory."""
    kiln = Kiln(build)
    with torch.cuda.stream(kiln.stream):
        cub = Cub(build)
        for dtype, power in WORKLOADS:
            yield from measure(kiln, cub, dtype, power)
            kiln.release()

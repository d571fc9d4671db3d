"""Whole-tensor sums, beside CUB and PyTorch."""

import ctypes
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch
from measure import Function, Workload, measure, prepare
from rows import Row, geometric_mean
from settings import Settings

WORKLOADS = [("f32", 10), ("f32", 16), ("f32", 20), ("f32", 24), ("f32", 28), ("bf16", 28)]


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


def rows(settings: Settings) -> Iterator[Row]:
    """One for each size and peer, and the geometric mean against CUB."""
    prepare(settings)  # CUB's scratch memory belongs to the stream that this chooses.
    cub = Cub(settings.build) if "CUB" in settings.peers else None
    against_cub = []
    for dtype, power in WORKLOADS:
        workload = Workload(f"sum {dtype} 2^{power}", "sum", dtype, [[1 << power]], torch.sum)
        if not settings.wants(workload.name):
            continue
        peers: dict[str, Function] = {"CUB": cub.sum} if cub and dtype == "f32" else {}
        if "PyTorch" in settings.peers:
            peers["PyTorch"] = torch.sum
        found = measure(settings, workload, peers)
        notes = {"relative_error": float(f"{found.error:.2g}")} | found.notes
        for peer in list(peers) or [""]:
            row = Row(
                workload.name, found.times["Kiln"], peer or None, found.times.get(peer), notes
            )
            notes = {}
            if peer == "CUB":
                against_cub.append(row)
            yield row
    if against_cub:
        yield geometric_mean("sums", against_cub)

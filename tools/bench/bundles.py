"""Loading kernels from a bundle, and the general plans beside the usual ones."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from statistics import median

from programs import ROUNDS, sample
from rows import Row
from settings import Settings

CALLS = [
    "sum f32:67108864",
    "sum f32:8191x8193 --axis 1",
    "sum f32:16384x4096 --axis 0",
    "sum f32:2097152x32 --axis 1",
    "sum f32:22369621x3 --axis 0",
    "argmax bf16:1024x131072 --axis 1",
    "gelu bf16:134217729",
    "transpose f32:8191x8193",
    "softmax bf16:32768x4096",
    "softmax bf16:32768x4097",
    "softmax f32:4096x16384 --axis 0",
    "rms_norm bf16:32768x4096 bf16:4096",
    "cumsum f32:67108864",
]


def rows(settings: Settings) -> Iterator[Row]:
    """Each general plan's peer is the heuristic's plan for the same call."""
    for kind in "library", "small":
        if not settings.wants(workload := f"100 {kind} kernels from a bundle"):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/bench.kbundle"
            sample(settings.build, "bundle", "build", path, kind)
            runs = [sample(settings.build, "bundle", "load", path, kind) for _ in range(ROUNDS)]
        total, opening = (median(run[name] for run in runs) for name in ("total", "open"))
        yield Row(workload, total, notes={"open_us": round(opening)})

    def time(call: str, strategy: str) -> float:
        command = [settings.build / "bin/kiln", "bench", *call.split(), "--strategy", strategy]
        output = subprocess.run([*map(str, command), "--json"], check=True, stdout=subprocess.PIPE)
        return float(json.loads(output.stdout)["us"])

    for call in CALLS:
        if settings.wants(workload := f"general {call}"):
            yield Row(workload, time(call, "general"), "heuristic", time(call, "heuristic"))

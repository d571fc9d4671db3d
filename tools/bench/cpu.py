"""The cpu device beside C++ loops, NumPy, OpenBLAS and PyTorch.

Each part runs in a new process, since every side reads its threads as it loads.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from programs import ROUNDS
from rows import Row
from settings import Settings

THREADS = 2


def build_peer(build: Path) -> None:
    """Linking with -ffast-math would make the whole process flush subnormals."""
    source = Path(__file__).with_name("cpu_peer.cpp")
    compiled = build / "lib/cpu_peer.o"
    options = ["-std=c++20", "-O3", "-march=native", "-ffast-math", "-fopenmp", "-fPIC"]
    subprocess.run(["c++", *options, "-c", source, "-o", compiled], check=True)
    library = build / "lib/libcpu_peer.so"
    subprocess.run(["c++", "-shared", "-fopenmp", compiled, "-o", library], check=True)


def run_script(settings: Settings, name: str, first: str) -> Iterator[Row]:
    """With an empty disk cache. OpenMP's threads spin for 10 ms at most."""
    counts = ("KILN_CPU_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    script = Path(__file__).with_name(name)
    with tempfile.TemporaryDirectory() as cache:
        own = dict.fromkeys(counts, str(THREADS)) | {"KILN_CACHE_DIR": cache, "KMP_BLOCKTIME": "10"}
        output = subprocess.run(
            [sys.executable, script, first, settings.build, settings.pattern.pattern],
            check=True,
            stdout=subprocess.PIPE,
            env=os.environ | own,
        ).stdout
    return (Row(**json.loads(line)) for line in output.splitlines())


def run_part(settings: Settings, part: str) -> Iterator[Row]:
    """One of cpu_rows.py."""
    return run_script(settings, "cpu_rows.py", part)


def model_rows(settings: Settings) -> Iterator[Row]:
    """Beside PyTorch, on the shapes of real models."""
    return run_script(settings, "cpu_models.py", str(settings.seed))


def rows(settings: Settings) -> Iterator[Row]:
    """The speeds, a cold compile, and the memory."""
    build_peer(settings.build)
    yield from run_part(settings, "speeds")
    colds = [row for _ in range(ROUNDS) for row in run_part(settings, "cold")]
    if colds:
        yield Row(colds[0].workload, median(row.kiln_us for row in colds))
    yield from run_part(settings, "memory")

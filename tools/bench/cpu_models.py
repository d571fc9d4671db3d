"""Times the cpu device beside PyTorch on model_shapes.py, and prints each row as JSON.

usage: cpu_models.py SEED BUILD REGEX
"""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from model_calls import DTYPES, call_for, in_torch
from model_shapes import CLASSES, problems
from programs import ROUNDS, load_lessons
from rows import Row, with_geometric_mean

import kiln

BURST_SECONDS = 0.02
# Each side's threads spin for a while after a call, and would slow the other side.
REST_SECONDS = 0.02

seed, build, pattern = int(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
load_lessons(build)


def time_burst(run: Callable[[], object]) -> float:
    """The median microseconds of at least three calls, after one that wakes the threads."""
    time.sleep(REST_SECONDS)
    run()
    ends = [time.perf_counter()]
    while len(ends) <= 3 or ends[-1] < ends[0] + BURST_SECONDS:
        run()
        ends.append(time.perf_counter())
    return 1e6 * median(end - start for start, end in pairwise(ends))


def measure(title: str) -> Iterator[Row]:
    """The sides take turns."""
    for dtype, problem in problems(title, seed):
        if not re.search(pattern, f"{title}: {dtype} {problem}"):
            continue
        call = call_for(problem, DTYPES[dtype])
        own, peer = call.in_kiln(), partial(call.peer, *call.tensors())
        call.check(in_torch(own()))
        rounds = [(time_burst(own), time_burst(peer)) for _ in range(ROUNDS)]
        times = [median(side) for side in zip(*rounds, strict=True)]
        yield Row(f"cpu {dtype} {problem}", times[0], "PyTorch", times[1])


torch.manual_seed(seed)
with kiln.Device("cpu"), torch.inference_mode():
    for title in CLASSES:
        for row in with_geometric_mean(title, measure(title)):
            print(json.dumps(asdict(row)), flush=True)

"""Tunes, times and checks one of Kiln's operations, beside peers that read the same memory."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from statistics import median
from typing import Any

import torch
from model_calls import DTYPES, in_torch
from programs import load_lessons
from rows import Notes, Row
from settings import Settings
from timing import Captured, input_sets, race

import kiln

Function = Callable[..., torch.Tensor]

# Kiln's error in each element, beyond one rounding to the result's dtype: relative to the element,
# and to the result's root mean square, for elements that come from a cancellation.
RELATIVE_ERROR = 1e-5
CANCELLATION_ERROR = 1e-6
# A peer may round at each step, so only its whole result is held to the reference.
PEER_ERRORS = {torch.float64: 1e-12, torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 1e-2}


@dataclass(frozen=True)
class Workload:
    """An operation of Kiln's, and the same in PyTorch, which in f64 is the reference."""

    name: str
    # A name in `kiln.ops`, or a function that calls one with a strategy of its own.
    operation: str | Function
    dtype: str
    shapes: Sequence[Sequence[int]]
    function: Function
    options: Mapping[str, Any] = field(default_factory=dict)
    # Normal, or else uniform in [0, 1).
    is_normal: bool = False
    cancellation_error: float = CANCELLATION_ERROR
    # Whether Kiln takes the last operand as its `bias`.
    has_bias: bool = False
    # The reference of each peer that does only a part of the work.
    partial_references: Mapping[str, Function] = field(default_factory=dict)

    def call(self, callee: Function, operands: Sequence[torch.Tensor], strategy: str | None) -> Any:
        """Gives the operands and the options to the operation, or to its `describe`."""
        options = {**self.options, **({"strategy": strategy} if strategy else {})}
        if self.has_bias:
            return callee(*operands[:-1], bias=operands[-1], **options)
        return callee(*operands, **options)


@dataclass
class Measurement:
    """Microseconds by side: "Kiln", tuned, "heuristic" and each peer. The rest is Kiln's."""

    times: dict[str, float]
    notes: Notes
    # The largest relative error of a whole result.
    error: float


@cache
def prepare(settings: Settings) -> object:
    """Sets up the process for every side. Gives the empty cache folder, which `@cache` keeps."""
    # With an empty cache, every key is tuned in this run, and its time is a first time.
    empty = tempfile.TemporaryDirectory()
    os.environ["KILN_CACHE_DIR"] = str(settings.cache or empty.name)
    load_lessons(settings.build)
    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())  # type: ignore[no-untyped-call, unused-ignore]
    kiln.ops.gelu(torch.zeros(1, device="cuda"))  # Loads NVRTC.
    return empty


def make_inputs(workload: Workload) -> list[list[torch.Tensor]]:
    """Sets of random operands."""
    draw = torch.randn if workload.is_normal else torch.rand
    dtype = DTYPES[workload.dtype]
    wide = torch.float32 if workload.dtype == "e4m3" else dtype

    def one_set() -> list[torch.Tensor]:
        return [draw(shape, dtype=wide, device="cuda").to(dtype) for shape in workload.shapes]

    first = one_set()
    return [first] + [one_set() for _ in range(input_sets(sum(x.nbytes for x in first)) - 1)]


def relative_error(got: torch.Tensor, wanted: torch.Tensor) -> float:
    """Of the whole result. Integers are right or wrong."""
    if not wanted.is_floating_point():
        return 0.0 if torch.equal(got, wanted) else 1.0
    return float((got.double() - wanted).norm() / wanted.norm().clamp(min=1e-300))


def is_close(workload: Workload, got: torch.Tensor, wanted: torch.Tensor) -> bool:
    """In every element."""
    if got.shape != wanted.shape or not wanted.is_floating_point():
        return bool(torch.equal(got, wanted))
    relative = torch.finfo(got.dtype).eps / 2 + RELATIVE_ERROR
    absolute = workload.cancellation_error * float(wanted.square().mean().sqrt())
    return bool(torch.allclose(got.double(), wanted, rtol=relative, atol=absolute))


def check(
    workload: Workload,
    inputs: Sequence[Sequence[torch.Tensor]],
    ours: Mapping[str, Sequence[torch.Tensor]],
    theirs: Mapping[str, Sequence[torch.Tensor]],
) -> float:
    """Holds every timed result against the reference, and gives Kiln's largest error."""
    worst = 0.0
    for index, operands in enumerate(inputs):
        wide = [x.double() for x in operands]
        whole = workload.function(*wide)
        for side, results in {**ours, **theirs}.items():
            partial = workload.partial_references.get(side)
            wanted = whole if partial is None else partial(*wide)
            for got in results[index :: len(inputs)]:
                error = relative_error(got, wanted)
                limit = PEER_ERRORS.get(got.dtype, 0)
                if not (is_close(workload, got, wanted) if side in ours else error <= limit):
                    raise RuntimeError(f"{workload.name}: {side} is wrong, by {error:.3g} in all")
                worst = max(worst, error if side == "Kiln" else 0)
    return worst


def capture(call: Callable[[int], Any], sets: int) -> tuple[Captured[Any], int]:
    """The graph, and the bytes of Kiln's that one call in it holds beside its result."""
    device = kiln.Device("cuda")
    growths = []

    def run(index: int) -> Any:
        before = device.bytes_in_use
        result = call(index)
        growths.append(device.bytes_in_use - before)
        return result

    graph = Captured(run, sets)
    result = graph.results[0]
    own_bytes = in_torch(result).nbytes if isinstance(result, kiln.Tensor) else 0
    return graph, round(median(growths)) - own_bytes


def measure(settings: Settings, workload: Workload, peers: Mapping[str, Function]) -> Measurement:
    """Throws if any side gives a wrong result."""
    prepare(settings)
    inputs = make_inputs(workload)
    given = workload.operation
    operation: Any = getattr(kiln.ops, given) if isinstance(given, str) else given
    is_tuned = isinstance(given, str) and bool(operation.strategies)
    strategies: Mapping[str, str | None] = (
        {"Kiln": "autotune", "heuristic": "heuristic"} if is_tuned else {"Kiln": None}
    )

    def calls_of(side: str) -> Callable[[int], Any]:
        return lambda index: workload.call(operation, inputs[index], strategies[side])

    def capture_peer(function: Function) -> Captured[torch.Tensor]:
        return Captured(lambda index: function(*inputs[index]), len(inputs))

    torch.cuda.synchronize()
    start = time.perf_counter()
    first = calls_of("Kiln")(0)
    torch.cuda.synchronize()
    first_call = time.perf_counter() - start
    moved = in_torch(first).nbytes + sum(x.nbytes for x in inputs[0])

    captured = {side: capture(calls_of(side), len(inputs)) for side in strategies}
    ours = {side: graph for side, (graph, _) in captured.items()}
    theirs = {side: capture_peer(function) for side, function in peers.items()}
    times = race(
        {side: graph.microseconds for side, graph in ours.items()}
        | {side: graph.microseconds for side, graph in theirs.items()}
    )
    error = check(
        workload,
        inputs,
        {side: [in_torch(result) for result in graph.results] for side, graph in ours.items()},
        {side: graph.results for side, graph in theirs.items()},
    )

    notes: Notes = {
        "GB/s": round(moved / times["Kiln"] / 1000),
        "scratch_bytes": captured["Kiln"][1],
        "tuning_s" if is_tuned else "first_call_s": round(first_call, 3),
    }
    if isinstance(given, str):
        notes["plan"] = workload.call(operation.describe, inputs[0], strategies["Kiln"])
    if is_tuned:
        notes["heuristic_us"] = round(times["heuristic"], 2)
        if (plan := workload.call(operation.describe, inputs[0], "heuristic")) != notes["plan"]:
            notes["heuristic_plan"] = plan
    return Measurement(times, notes, error)


def against_pytorch(settings: Settings, workloads: Iterable[Workload]) -> Iterator[Row]:
    """A row for each, whose peer is the faster of PyTorch eager and torch.compile."""
    for workload in workloads:
        if not settings.wants(workload.name):
            continue
        peers = {"PyTorch": workload.function} if "PyTorch" in settings.peers else {}
        if "torch.compile" in settings.peers:
            torch.compiler.reset()  # Or a function that has met many shapes would run eagerly.
            peers["torch.compile"] = torch.compile(workload.function, dynamic=False, fullgraph=True)
        found = measure(settings, workload, peers)
        faster = min(peers, key=found.times.__getitem__, default=None)
        slower: Notes = {f"{p}_us": round(found.times[p], 2) for p in peers if p != faster}
        peer_time = None if faster is None else found.times[faster]
        yield Row(workload.name, found.times["Kiln"], faster, peer_time, slower | found.notes)

"""Tunes, times and checks one operation of the registry, beside peers that read the same memory."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median

import torch
from bridge import Call, Kiln, Tensor, Window, open_kiln
from rows import Notes, Row
from settings import Settings
from timing import Captured, input_sets, race

Function = Callable[..., torch.Tensor]

# Kiln's error in each element, beyond one rounding to the result's dtype: relative to the element,
# and to the result's root mean square, for elements that come from a cancellation.
RELATIVE_ERROR = 1e-5
CANCELLATION_ERROR = 1e-6
# A peer may round at each step, so only its whole result is held to the reference.
PEER_ERRORS = {torch.float64: 1e-12, torch.float32: 1e-3, torch.float16: 1e-2, torch.bfloat16: 1e-2}


@dataclass(frozen=True)
class Workload:
    """An operation of the registry, and the same in PyTorch, which in f64 is the reference."""

    name: str
    operation: str
    dtype: str
    shapes: Sequence[Sequence[int]]
    function: Function
    axes: Sequence[int] = ()
    # Normal, or else uniform in [0, 1).
    is_normal: bool = False
    cancellation_error: float = CANCELLATION_ERROR
    window: Window | None = None
    # The reference of each peer that does only a part of the work.
    partial_references: Mapping[str, Function] = field(default_factory=dict)

    def call(self, operands: Sequence[Tensor], strategy: str) -> Call:
        """As the bridge takes it."""
        return Call(self.operation, operands, self.axes, strategy, self.window)


@dataclass
class Measurement:
    """Microseconds by side: "Kiln", tuned, "heuristic" and each peer. The rest is Kiln's."""

    times: dict[str, float]
    notes: Notes
    # The largest relative error of a whole result.
    error: float


def make_inputs(kiln: Kiln, workload: Workload) -> list[list[Tensor]]:
    """Sets of random operands."""

    def one_set() -> list[Tensor]:
        operands = [kiln.empty(workload.dtype, shape) for shape in workload.shapes]
        for operand in operands:
            draw = torch.randn if workload.is_normal else torch.rand
            wide = torch.float32 if workload.dtype == "e4m3" else operand.dtype
            operand.view().copy_(draw(operand.shape, dtype=wide, device="cuda"))
        return operands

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


def capture(kiln: Kiln, calls: Sequence[Call]) -> tuple[Captured[Tensor], int]:
    """The graph, and the bytes that one call in it holds beside its result."""
    extras = []

    def run(index: int) -> Tensor:
        before = kiln.bytes_in_use()
        result = kiln.run(calls[index])
        extras.append(kiln.bytes_in_use() - before - result.nbytes)
        return result

    return Captured(run, len(calls)), round(median(extras))


def measure(kiln: Kiln, workload: Workload, peers: Mapping[str, Function]) -> Measurement:
    """Throws if any side gives a wrong result."""
    inputs = make_inputs(kiln, workload)
    views = [[x.view() for x in operands] for operands in inputs]
    is_tuned = kiln.has_strategies(workload.operation)
    strategies = {"Kiln": "autotune", "heuristic": "heuristic"} if is_tuned else {"Kiln": ""}
    calls = {
        side: [workload.call(operands, strategy) for operands in inputs]
        for side, strategy in strategies.items()
    }

    torch.cuda.synchronize()
    start = time.perf_counter()
    moved = kiln.run(calls["Kiln"][0]).nbytes + sum(x.nbytes for x in inputs[0])
    torch.cuda.synchronize()
    first_call = time.perf_counter() - start

    def capture_peer(function: Function) -> Captured[torch.Tensor]:
        return Captured(lambda index: function(*views[index]), len(views))

    captured = {side: capture(kiln, each) for side, each in calls.items()}
    ours = {side: graph for side, (graph, _) in captured.items()}
    theirs = {side: capture_peer(function) for side, function in peers.items()}
    times = race(
        {side: graph.microseconds for side, graph in ours.items()}
        | {side: graph.microseconds for side, graph in theirs.items()}
    )
    error = check(
        workload,
        views,
        {side: [result.view() for result in graph.results] for side, graph in ours.items()},
        {side: graph.results for side, graph in theirs.items()},
    )

    notes: Notes = {
        "GB/s": round(moved / times["Kiln"] / 1000),
        "scratch_bytes": captured["Kiln"][1],
        "tuning_s" if is_tuned else "first_call_s": round(first_call, 3),
        "plan": kiln.plan(calls["Kiln"][0]),
    }
    if is_tuned:
        notes["heuristic_us"] = round(times["heuristic"], 2)
        if (plan := kiln.plan(calls["heuristic"][0])) != notes["plan"]:
            notes["heuristic_plan"] = plan
    kiln.release()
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
        found = measure(open_kiln(settings), workload, peers)
        faster = min(peers, key=found.times.__getitem__, default=None)
        slower: Notes = {f"{p}_us": round(found.times[p], 2) for p in peers if p != faster}
        peer_time = None if faster is None else found.times[faster]
        yield Row(workload.name, found.times["Kiln"], faster, peer_time, slower | found.notes)

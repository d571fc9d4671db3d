"""The method for GPU times: calls in a CUDA graph, over inputs that together exceed L2."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from statistics import median
from typing import Generic, TypeVar

import torch

ROUNDS = 5
REPLAYS = 11
FEWEST_CALLS = 8
MOST_CALLS = 64

Result = TypeVar("Result")


def input_sets(bytes_each: int) -> int:
    """Enough that an input has left L2 before it is read again, where the calls allow it."""
    wanted = 4 * int(torch.cuda.get_device_properties(0).L2_cache_size)
    return min(max(-(-wanted // bytes_each), 2), MOST_CALLS)


class Captured(Generic[Result]):
    """A graph on the current stream, whose calls go round the input sets."""

    def __init__(self, call: Callable[[int], Result], sets: int) -> None:
        call(0)  # Compiles, and makes whatever the call keeps.
        calls = min(max(4 * sets, FEWEST_CALLS), MOST_CALLS) // sets * sets
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.current_stream()):
            self.results = [call(index % sets) for index in range(calls)]

    def microseconds(self) -> float:
        """For one call: the median of the replays."""
        events = [torch.cuda.Event(enable_timing=True) for _ in range(REPLAYS + 1)]  # type: ignore[no-untyped-call, unused-ignore]
        self._graph.replay()
        events[0].record()
        for event in events[1:]:
            self._graph.replay()
            event.record()
        events[-1].synchronize()
        times = [float(start.elapsed_time(end)) for start, end in pairwise(events)]
        return median(times) * 1000 / len(self.results)


def race(sides: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each side's median over rounds in which the sides take turns."""
    rounds = [{name: time() for name, time in sides.items()} for _ in range(ROUNDS)]
    return {name: median(times[name] for times in rounds) for name in sides}

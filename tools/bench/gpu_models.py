"""Default plans on gpu_model_shapes.py, beside cuBLAS and cuDNN as PyTorch calls them."""

import dataclasses
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from gpu_model_shapes import CONVOLUTIONS, PRODUCTS, problems
from model_calls import DTYPES, KilnCall, call_for, load_c_api
from model_shapes import Convolution, Product
from rows import Notes, Row, geometric_mean, with_geometric_mean
from settings import Settings
from timing import Captured, input_sets, race

SUBJECTS = {"products": PRODUCTS, "convolutions": CONVOLUTIONS}
# Tuning takes about a second, so it takes only one problem in so many.
TUNED_ONE_IN = 4


class Contest:
    """One problem's inputs. Results are PyTorch's tensors, in the layout that the peer gives."""

    def __init__(self, api: tuple[Any, Any], dtype: str, problem: Product | Convolution) -> None:
        with torch.device("cuda"):
            calls = [call_for(problem, DTYPES[dtype])]
            sets = input_sets(sum(x.nbytes for x in calls[0].tensors()))
            calls += [call_for(problem, DTYPES[dtype]) for _ in range(sets - 1)]
        self._api, self._calls = api, calls
        self.peer = Captured(lambda i: calls[i].peer(*calls[i].tensors()), sets)
        self.first_call_s = 0.0

    def kiln(self, strategy: bytes) -> Captured[torch.Tensor]:
        """Throws if its result is wrong."""
        forced = partial(
            dataclasses.replace, options=self._calls[0].options | {"strategy": strategy}
        )
        ours = [KilnCall(*self._api, forced(call)) for call in self._calls]

        def run(i: int) -> torch.Tensor:
            return ours[i].run_into(torch.empty_like(self.peer.results[0]))

        start = time.perf_counter()
        run(0)
        self.first_call_s = round(time.perf_counter() - start, 3)
        own = Captured(run, len(ours))
        own.microseconds()
        with torch.backends.cudnn.flags(enabled=False):  # It would search for a plan in f64.
            ours[0].check(own.results[0])
        return own


@contextmanager
def on_gpu(settings: Settings) -> Iterator[tuple[Any, Any]]:
    """The C API's module, and a stream that it shares with PyTorch."""
    kiln = load_c_api(settings.build)
    torch.manual_seed(settings.seed)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = False
    with torch.cuda.stream(torch.cuda.Stream()):
        yield kiln, kiln.Stream(kiln.Device("cuda"), torch.cuda.current_stream().cuda_stream)


def wanted(settings: Settings, title: str) -> Iterator[tuple[str, Product | Convolution]]:
    """One class's problems, each with its dtype."""
    for dtype, problem in problems(title, settings.seed):
        if settings.wants(f"{title}: {dtype} {problem}"):
            yield dtype, problem


def beside_peer(api: tuple[Any, Any], dtype: str, problem: Product | Convolution) -> Row:
    """The default plan, whatever winners the cache holds."""
    contest = Contest(api, dtype, problem)
    times = race(
        {"own": contest.kiln(b"heuristic").microseconds, "peer": contest.peer.microseconds}
    )
    notes: Notes = {
        "TFLOP/s": round(2 * problem.multiplications / times["own"] / 1e6, 1),
        "first_call_s": contest.first_call_s,
    }
    name = "cuBLAS" if isinstance(problem, Product) else "cuDNN"
    return Row(f"{dtype} {problem}", times["own"], name, times["peer"], notes)


def beside_default(api: tuple[Any, Any], dtype: str, problem: Product | Convolution) -> Row:
    """The tuned plan."""
    contest = Contest(api, dtype, problem)
    times = race(
        {name: contest.kiln(name.encode()).microseconds for name in ("heuristic", "autotune")}
    )
    return Row(f"{dtype} {problem}", times["autotune"], "heuristic", times["heuristic"])


def rows(settings: Settings) -> Iterator[Row]:
    """A row for each problem, a mean for each class, and means in which classes weigh equally."""
    with on_gpu(settings) as api:
        for subject, classes in SUBJECTS.items():
            means = []
            for title in classes:
                measured = (beside_peer(api, *each) for each in wanted(settings, title))
                found = list(with_geometric_mean(title, measured))
                yield from found
                means += found[-1:]
            if means:
                yield geometric_mean(f"classes of {subject}", means)


def tuned_rows(settings: Settings) -> Iterator[Row]:
    """The speed-up is what tuning gains."""
    with on_gpu(settings) as api:
        for subject, classes in SUBJECTS.items():
            sample = (
                beside_default(api, *each)
                for title in classes
                for each in islice(wanted(settings, title), 0, None, TUNED_ONE_IN)
            )
            yield from with_geometric_mean(f"tuned {subject}", sample)

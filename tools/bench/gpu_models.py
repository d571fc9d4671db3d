"""Default plans on gpu_model_shapes.py, beside cuBLAS and cuDNN as PyTorch calls them."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

import torch
from gpu_model_shapes import CONVOLUTIONS, PRODUCTS, problems
from model_calls import DTYPES, call_for
from model_shapes import Convolution, Product
from rows import Notes, Row, geometric_mean, with_geometric_mean
from settings import Settings
from timing import Captured, input_sets, race

SUBJECTS = {"products": PRODUCTS, "convolutions": CONVOLUTIONS}
# Tuning takes about a second, so it takes only one problem in so many.
TUNED_ONE_IN = 4


class Contest:
    """One problem's inputs. Results are PyTorch's tensors, in the layout that the peer gives."""

    def __init__(self, dtype: str, problem: Product | Convolution) -> None:
        with torch.device("cuda"):
            calls = [call_for(problem, DTYPES[dtype])]
            sets = input_sets(sum(x.nbytes for x in calls[0].tensors()))
            calls += [call_for(problem, DTYPES[dtype]) for _ in range(sets - 1)]
        self._calls = calls
        self.peer = Captured(lambda i: calls[i].peer(*calls[i].tensors()), sets)
        self.first_call_s = 0.0

    def kiln(self, strategy: str) -> Captured[torch.Tensor]:
        """Throws if its result is wrong."""
        ours = [call.in_kiln() for call in self._calls]

        def run(i: int) -> Any:
            return ours[i](out=torch.empty_like(self.peer.results[0]), strategy=strategy)

        start = time.perf_counter()
        run(0)
        self.first_call_s = round(time.perf_counter() - start, 3)
        own = Captured(run, len(ours))
        own.microseconds()
        with torch.backends.cudnn.flags(enabled=False):  # It would search for a plan in f64.
            self._calls[0].check(own.results[0])
        return own


@contextmanager
def on_gpu(settings: Settings) -> Iterator[None]:
    """Both sides work on a stream that can be captured."""
    torch.manual_seed(settings.seed)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = False
    with torch.cuda.stream(torch.cuda.Stream()):  # type: ignore[no-untyped-call, unused-ignore]
        yield


def wanted(settings: Settings, title: str) -> Iterator[tuple[str, Product | Convolution]]:
    """One class's problems, each with its dtype."""
    for dtype, problem in problems(title, settings.seed):
        if settings.wants(f"{title}: {dtype} {problem}"):
            yield dtype, problem


def beside_peer(dtype: str, problem: Product | Convolution) -> Row:
    """The default plan, whatever winners the cache holds."""
    contest = Contest(dtype, problem)
    times = race({"own": contest.kiln("heuristic").microseconds, "peer": contest.peer.microseconds})
    notes: Notes = {
        "TFLOP/s": round(2 * problem.multiplications / times["own"] / 1e6, 1),
        "first_call_s": contest.first_call_s,
    }
    name = "cuBLAS" if isinstance(problem, Product) else "cuDNN"
    return Row(f"{dtype} {problem}", times["own"], name, times["peer"], notes)


def beside_default(dtype: str, problem: Product | Convolution) -> Row:
    """The tuned plan."""
    contest = Contest(dtype, problem)
    times = race({name: contest.kiln(name).microseconds for name in ("heuristic", "autotune")})
    return Row(f"{dtype} {problem}", times["autotune"], "heuristic", times["heuristic"])


def rows(settings: Settings) -> Iterator[Row]:
    """A row for each problem, a mean for each class, and means in which classes weigh equally."""
    with on_gpu(settings):
        for subject, classes in SUBJECTS.items():
            means = []
            for title in classes:
                measured = (beside_peer(*each) for each in wanted(settings, title))
                found = list(with_geometric_mean(title, measured))
                yield from found
                means += found[-1:]
            if means:
                yield geometric_mean(f"classes of {subject}", means)


def tuned_rows(settings: Settings) -> Iterator[Row]:
    """The speed-up is what tuning gains."""
    with on_gpu(settings):
        for subject, classes in SUBJECTS.items():
            sample = (
                beside_default(*each)
                for title in classes
                for each in islice(wanted(settings, title), 0, None, TUNED_ONE_IN)
            )
            yield from with_geometric_mean(f"tuned {subject}", sample)

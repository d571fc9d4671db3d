"""Default plans on gpu_model_shapes.py, beside cuBLAS and cuDNN as PyTorch calls them."""

import time
from collections.abc import Iterator
from typing import Any

import torch
from gpu_model_shapes import CONVOLUTIONS, PRODUCTS, problems
from model_calls import DTYPES, KilnCall, call_for, load_c_api
from model_shapes import Convolution, Product
from rows import Notes, Row, geometric_mean, with_geometric_mean
from settings import Settings
from timing import Captured, input_sets, race


def measure(kiln: Any, stream: Any, dtype: str, problem: Product | Convolution) -> Row:
    """Each side's results are PyTorch's tensors, in the layout that the peer gives."""
    with torch.device("cuda"):
        calls = [call_for(problem, DTYPES[dtype])]
        sets = input_sets(sum(x.nbytes for x in calls[0].tensors()))
        calls += [call_for(problem, DTYPES[dtype]) for _ in range(sets - 1)]
    ours = [KilnCall(kiln, stream, call) for call in calls]
    peer = Captured(lambda i: calls[i].peer(*calls[i].tensors()), sets)

    def run(i: int) -> torch.Tensor:
        return ours[i].run_into(torch.empty_like(peer.results[0]))

    start = time.perf_counter()
    run(0)
    first_call = time.perf_counter() - start
    own = Captured(run, sets)
    times = race({"own": own.microseconds, "peer": peer.microseconds})
    with torch.backends.cudnn.flags(enabled=False):  # It would search for a plan in f64.
        ours[0].check(own.results[0])
    notes: Notes = {
        "TFLOP/s": round(2 * problem.multiplications / times["own"] / 1e6, 1),
        "first_call_s": round(first_call, 3),
    }
    name = "cuBLAS" if isinstance(problem, Product) else "cuDNN"
    return Row(f"{dtype} {problem}", times["own"], name, times["peer"], notes)


def rows(settings: Settings) -> Iterator[Row]:
    """A row for each problem, a mean for each class, and means in which classes weigh equally."""
    kiln = load_c_api(settings.build)
    torch.manual_seed(settings.seed)
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = False
    with torch.cuda.stream(torch.cuda.Stream()):
        stream = kiln.Stream(kiln.Device("cuda"), torch.cuda.current_stream().cuda_stream)
        for subject, classes in ("products", PRODUCTS), ("convolutions", CONVOLUTIONS):
            means = []
            for title in classes:
                measured = (
                    measure(kiln, stream, dtype, problem)
                    for dtype, problem in problems(title, settings.seed)
                    if settings.wants(f"{title}: {dtype} {problem}")
                )
                found = list(with_geometric_mean(title, measured))
                yield from found
                means += found[-1:]
            if means:
                yield geometric_mean(f"classes of {subject}", means)

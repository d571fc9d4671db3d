"""Sorting, selection, sampling and indexing with default plans, beside PyTorch's."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from gpu_models import on_gpu
from rows import Row, with_geometric_mean
from settings import Settings
from timing import Captured, input_sets, race

import kiln

Operands = list[torch.Tensor]
DRAWN_SHAPES = 8
TOP_P = 0.9


@dataclass(frozen=True)
class Work:
    """`agree` gets the operands, Kiln's result and PyTorch's."""

    name: str
    draw: Callable[[], Operands]
    own: Callable[..., Any]
    peer: Callable[..., Any]
    agree: Callable[[Operands, Any, Any], bool]

    def measure(self) -> Row:
        """Throws if the results differ."""
        first = self.draw()
        sets = input_sets(sum(x.nbytes for x in first))
        inputs = [first, *(self.draw() for _ in range(sets - 1))]
        own = Captured(lambda i: self.own(*inputs[i]), sets)
        peer = Captured(lambda i: self.peer(*inputs[i]), sets)
        times = race({"own": own.microseconds, "peer": peer.microseconds})
        if not self.agree(first, own.results[0], peer.results[0]):
            raise RuntimeError(f"{self.name}: the results of Kiln and PyTorch differ")
        return Row(self.name, times["own"], "PyTorch", times["peer"])


def normal(*shape: int) -> Operands:
    """One operand of f32."""
    return [torch.randn(shape, device="cuda")]


def topk(count: int, length: int, k: int) -> Work:
    """PyTorch orders ties in any way, so its indices are not compared."""
    return Work(
        f"topk f32 {count}x{length}, k {k}",
        partial(normal, count, length),
        partial(kiln.ops.topk, k=k),
        partial(torch.topk, k=k),
        lambda x, own, peer: own[0].equal(peer[0]) and x[0].gather(1, own[1]).equal(own[0]),
    )


def sort(count: int, length: int) -> Work:
    """Both sorts are stable, and give indices."""
    return Work(
        f"sort f32 {count}x{length}",
        partial(normal, count, length),
        kiln.ops.sort,
        partial(torch.sort, stable=True),
        lambda x, own, peer: all(map(torch.equal, own, peer)),
    )


def sample_by_sort(logits: torch.Tensor) -> torch.Tensor:
    """The draw is that of `torch.multinomial`, without its checks."""
    chances, tokens = logits.softmax(1).sort(descending=True)
    kept = chances.masked_fill(chances.cumsum(1) - chances >= TOP_P, 0)
    return tokens.gather(1, (kept / torch.empty_like(kept).exponential_()).argmax(1, keepdim=True))


def sample(count: int, length: int) -> Work:
    """The check is that each token is one that top-p keeps."""

    def is_kept(x: Operands, tokens: torch.Tensor, _: object) -> bool:
        is_better = x[0] > x[0].gather(1, tokens[:, None])
        return bool(((x[0].double().softmax(1) * is_better).sum(1) < TOP_P + 1e-4).all())

    own = partial(kiln.ops.sample, top_p=TOP_P, state=torch.tensor([1, 0], device="cuda"))
    return Work(
        f"top-p f32 {count}x{length}", partial(normal, count, length), own, sample_by_sort, is_kept
    )


def indexing(count: int, width: int, extent: int) -> list[Work]:
    """Each side makes a new result."""

    def table_and_indices() -> Operands:
        return [*normal(extent, width), torch.randint(extent, (count,), device="cuda")]

    sizes = f"{count} rows of {width} f32"
    return [
        Work(
            f"take {sizes} from {extent}",
            table_and_indices,
            kiln.ops.take,
            lambda x, indices: x.index_select(0, indices),
            lambda x, own, peer: own.equal(peer),
        ),
        Work(
            f"index_add {sizes} into {extent}",
            lambda: [*table_and_indices(), *normal(count, width)],
            kiln.ops.index_add,
            lambda x, indices, source: x.index_add(0, indices, source),
            lambda x, own, peer: bool((own - peer).norm() <= 1e-5 * peer.norm()),
        ),
    ]


def measured(settings: Settings, title: str, works: Iterable[Work]) -> Iterator[Row]:
    """Those that are wanted, and their mean."""
    return with_geometric_mean(
        title, (work.measure() for work in works if settings.wants(work.name))
    )


def rows(settings: Settings) -> Iterator[Row]:
    """The fixed shapes."""
    tops = [
        (1, 128256, 50),
        (64, 128256, 50),
        (16384, 256, 8),
        (1, 2**26, 1024),
        (1024, 32768, 2048),
    ]
    with on_gpu(settings):
        yield from measured(settings, "topks", (topk(*each) for each in tops))
        yield from measured(settings, "sorts", [sort(1, 2**26), sort(64, 128256), sort(65536, 256)])
        yield from measured(settings, "samples", [sample(1, 128256), sample(64, 128256)])
        yield from (
            work.measure() for work in indexing(10**6, 256, 10**5) if settings.wants(work.name)
        )


def drawn_rows(settings: Settings) -> Iterator[Row]:
    """Shapes from the seed."""
    dice = random.Random(settings.seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(dice.uniform(math.log(low), math.log(high))))

    def matrices(shortest: int, longest: int) -> list[tuple[int, int]]:
        lengths = [between(shortest, longest) for _ in range(DRAWN_SHAPES)]
        return [(max(between(2**16, 2**24) // length, 1), length) for length in lengths]

    with on_gpu(settings):
        tops = [topk(*shape, between(1, min(shape[1] // 4, 2048))) for shape in matrices(16, 2**22)]
        sorts = [sort(*shape) for shape in matrices(16, 2**22)]
        samples = [sample(*shape) for shape in matrices(30000, 260000)]
        tables = [indexing(*shape, between(1000, 100000)) for shape in matrices(16, 4096)]
        takes, additions = zip(*tables, strict=True)
        classes = {
            "topks": tops,
            "sorts": sorts,
            "samples": samples,
            "takes": takes,
            "index_adds": additions,
        }
        for title, works in classes.items():
            yield from measured(settings, f"drawn {title}", works)

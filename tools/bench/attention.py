"""Attention's default plans, beside cuDNN and FlexAttention as PyTorch calls them."""

import math
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from gpu_models import on_gpu
from rows import Notes, Row, with_geometric_mean
from settings import Settings
from timing import Captured, input_sets, race
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_leaves

import kiln.torch

Attend = Callable[..., Any]
# The norm of a result's difference from the peer's, over that of the peer's. Each rounds to bf16.
MOST_DIFFERENCE = 0.01
DRAWN_SHAPES = 40
PAGE_TOKENS = 16


@dataclass(frozen=True)
class Shape:
    """All is bf16, and stored as [batch, heads, length, width]."""

    batch: int
    heads: int
    shared_heads: int
    queries: int
    keys: int
    width: int
    causal: bool = False

    def __str__(self) -> str:
        shared = f"({self.shared_heads})" if self.shared_heads < self.heads else ""
        sizes = f"{self.batch}x{self.heads}{shared}x{self.queries}x{self.keys}x{self.width}"
        return sizes + (" causal" if self.causal else "")

    def inputs(self) -> list[list[torch.Tensor]]:
        """Sets of normal operands. Keys and values are exact in e4m3."""

        def draw(heads: int, length: int) -> torch.Tensor:
            shape = self.batch, heads, length, self.width
            return torch.randn(shape, device="cuda", dtype=torch.bfloat16)

        def one_set() -> list[torch.Tensor]:
            cached = [draw(self.shared_heads, self.keys) for _ in "kv"]
            if self.queries == 1:
                cached = [x.to(torch.float8_e4m3fn).bfloat16() for x in cached]
            return [draw(self.heads, self.queries), *cached]

        first = one_set()
        return [first, *(one_set() for _ in range(input_sets(sum(x.nbytes for x in first)) - 1))]

    def by_cudnn(self, q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        """Its causal mask is Kiln's, since those shapes have as many queries as keys."""
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            attend = torch.nn.functional.scaled_dot_product_attention
            return attend(q, k, v, is_causal=self.causal, enable_gqa=True)


FORWARD = [
    Shape(2, 16, 16, 8192, 8192, 128),
    Shape(2, 16, 16, 8192, 8192, 128, causal=True),
    Shape(4, 32, 8, 2048, 2048, 128, causal=True),
    Shape(8, 12, 12, 1024, 1024, 64, causal=True),
    Shape(64, 12, 12, 197, 197, 64),
    Shape(2, 8, 8, 4096, 4096, 256, causal=True),
]
DECODE = [Shape(batch, 32, 8, 1, keys, 128) for batch, keys in [(1, 4096), (1, 65536), (64, 4096)]]


def drawn_shapes(seed: int) -> Iterator[Shape]:
    """Those of language models, of vision and sound, and of attention to another sequence."""
    dice = random.Random(seed)

    def between(low: int, high: int) -> int:
        return round(math.exp(dice.uniform(math.log(low), math.log(high))))

    for _ in range(DRAWN_SHAPES):
        causal, queries = dice.random() < 0.5, between(128, 8192)
        keys = queries if causal or dice.random() < 0.7 else between(64, 4096)
        heads = dice.choice([8, 12, 16, 24, 32])
        group = dice.choice([1, 2, 4]) if causal else 1
        width = dice.choice([64, 64, 80, 96, 128, 128, 128, 256])
        batch = max(between(2048, 16384) // queries, 1)
        yield Shape(batch, heads, heads // group, queries, keys, width, causal)


def graph_of(attend: Attend, inputs: list[list[torch.Tensor]]) -> Captured[Any]:
    """Its calls go round the sets."""
    return Captured(lambda i: attend(*inputs[i]), len(inputs))


def compared(name: str, sides: Mapping[str, Captured[Any]], notes: Notes) -> Row:
    """The first side beside the second. Throws if their results differ."""
    times = race({side: graph.microseconds for side, graph in sides.items()})
    own, peer = sides
    for got, wanted in zip(
        *(tree_leaves(graph.results[0]) for graph in sides.values()), strict=True
    ):
        if not (got - wanted).float().norm() <= MOST_DIFFERENCE * wanted.float().norm():
            raise RuntimeError(f"{name}: the results of Kiln and {peer} differ")
    return Row(name, times[own], peer, times[peer], notes)


def beside_cudnn(name: str, shape: Shape) -> Row:
    """A causal mask hides half of the two products."""
    inputs = shape.inputs()
    own = graph_of(partial(kiln.ops.attention, causal=shape.causal), inputs)
    row = compared(name, {"Kiln": own, "cuDNN": graph_of(shape.by_cudnn, inputs)}, {})
    products = shape.batch * shape.heads * shape.queries * shape.keys * shape.width
    if shape.queries == 1:
        row.notes["GB/s"] = round(sum(x.nbytes for x in inputs[0]) / row.kiln_us / 1000)
    else:
        row.notes["TFLOP/s"] = round((2 if shape.causal else 4) * products / row.kiln_us / 1e6)
    return row


def with_backward(attend: Attend, q: Any, k: Any, v: Any, gradient: torch.Tensor) -> Any:
    """The three gradients, through PyTorch's autograd."""
    operands = [x.detach().requires_grad_() for x in (q, k, v)]
    with torch.enable_grad():
        return torch.autograd.grad(attend(*operands), operands, gradient)


def training_rows(settings: Settings, kind: str) -> Iterator[Row]:
    """A forward pass and a backward pass."""
    for shape in FORWARD:
        if settings.wants(name := f"with backward, {kind}, {shape}"):
            inputs = [[*each, torch.randn_like(each[0])] for each in shape.inputs()]
            attend = partial(
                kiln.torch.scaled_dot_product_attention,
                is_causal=shape.causal,
                enable_gqa=True,
                unordered=kind == "unordered",
            )
            own = graph_of(partial(with_backward, attend), inputs)
            peer = graph_of(partial(with_backward, shape.by_cudnn), inputs)
            yield compared(name, {"Kiln": own, "cuDNN": peer}, {})


def in_pages(operands: list[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
    """The operands of paged_attention, with the pages shuffled."""
    q, k, v = operands
    table = torch.randperm(k.shape[0] * k.shape[2] // PAGE_TOKENS, device="cuda")
    pools = [x.unflatten(2, (-1, PAGE_TOKENS)).transpose(1, 2).flatten(0, 1) for x in (k, v)]
    pools = [x[table.argsort()].contiguous().to(dtype) for x in pools]
    lengths = torch.full(k.shape[:1], k.shape[2], device="cuda", dtype=torch.int32)
    return [q, *pools, table.view(k.shape[0], -1).int(), lengths]


def paged_rows(settings: Settings) -> Iterator[Row]:
    """The peer is Kiln's own attention, on contiguous bf16."""
    for cache, dtype in ("bf16", torch.bfloat16), ("e4m3", torch.float8_e4m3fn):
        for shape in DECODE:
            if settings.wants(name := f"paged {cache} {shape}"):
                inputs = shape.inputs()
                own = graph_of(kiln.ops.paged_attention, [in_pages(x, dtype) for x in inputs])
                contiguous = graph_of(kiln.ops.attention, inputs)
                yield compared(name, {"Kiln": own, "contiguous": contiguous}, {})


def function_rows(settings: Settings) -> Iterator[Row]:
    """Each variant is causal, and is a user's function on both sides."""
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    shape = FORWARD[1]
    slopes = torch.exp2(-8 * torch.arange(1, shape.heads + 1, device="cuda") / shape.heads)
    variants: dict[str, tuple[dict[str, Any], Any, Any]] = {
        "soft cap": (
            {"causal": True, "score": lambda s, b, h, i, j: 50 * kiln.approx.tanh(s * (1 / 50))},
            lambda s, b, h, i, j: 50 * torch.tanh(s * (1 / 50)),
            lambda b, h, i, j: j <= i,
        ),
        "ALiBi": (
            {
                "causal": True,
                "score": lambda s, b, h, i, j, slope: s + slope * kiln.cast(j - i, kiln.f32),
                "extras": [slopes[:, None, None]],
            },
            lambda s, b, h, i, j: s + slopes[h] * (j - i),
            lambda b, h, i, j: j <= i,
        ),
        "window of 1024": (
            {"visible": lambda b, h, i, j: (j <= i) & (i - j < 1024)},
            None,
            lambda b, h, i, j: (j <= i) & (i - j < 1024),
        ),
    }
    for variant, (options, score, visible) in variants.items():
        if (
            settings.wants(name := f"{variant}, as a function")
            and "torch.compile" in settings.peers
        ):
            inputs = shape.inputs()
            start = time.perf_counter()
            kiln.ops.attention(*inputs[0], **options)
            notes: Notes = {"first_call_s": round(time.perf_counter() - start, 2)}
            blocks = create_block_mask(visible, None, None, shape.queries, shape.keys)
            peer = partial(torch.compile(flex_attention), score_mod=score, block_mask=blocks)
            own = graph_of(partial(kiln.ops.attention, **options), inputs)
            yield compared(name, {"Kiln": own, "FlexAttention": graph_of(peer, inputs)}, notes)


def cudnn_rows(settings: Settings, title: str, shapes: Iterable[Shape]) -> Iterator[Row]:
    """For those that are wanted."""
    named = ((f"{title} {shape}", shape) for shape in shapes)
    return (beside_cudnn(name, shape) for name, shape in named if settings.wants(name))


def rows(settings: Settings) -> Iterator[Row]:
    """The fixed shapes."""
    with on_gpu(settings):
        yield from with_geometric_mean("attentions", cudnn_rows(settings, "attention", FORWARD))
        for kind in "repeatable", "unordered":
            yield from with_geometric_mean(f"{kind} passes", training_rows(settings, kind))
        yield from cudnn_rows(settings, "decode", DECODE)
        yield from paged_rows(settings)
        yield from with_geometric_mean("variants", function_rows(settings))


def drawn_rows(settings: Settings) -> Iterator[Row]:
    """Shapes from the seed."""
    with on_gpu(settings):
        measured = cudnn_rows(settings, "attention", drawn_shapes(settings.seed))
        yield from with_geometric_mean("drawn attentions", measured)
